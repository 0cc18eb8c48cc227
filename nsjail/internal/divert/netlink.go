package divert

import (
	"encoding/binary"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

func attribute(kind uint16, data []byte) []byte {
	out := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(data)))
	out = append(binary.NativeEndian.AppendUint16(out, kind), data...)
	return append(out, make([]byte, -len(out)&3)...)
}

func nested(kind uint16, parts ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, slices.Concat(parts...))
}

func text(kind uint16, value string) []byte { return attribute(kind, append([]byte(value), 0)) }

// number is in netfilter's byte order.
func number(kind uint16, value int32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, uint32(value)))
}

func message(kind, flags uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: flags | unix.NLM_F_REQUEST}
	return append(fixed(header), body...)
}

func fixed[T unix.NlMsghdr | unix.IfAddrmsg | unix.RtMsg](header T) []byte {
	out, _ := binary.Append(nil, binary.NativeEndian, header) // these types have a fixed size
	return out
}

// request sends messages that ask for no acknowledgement, and returns the first
// error. The kernel has queued any by the time the write returns.
func request(socket int, messages ...[]byte) (first error) {
	if _, err := unix.Write(socket, slices.Concat(messages...)); err != nil {
		return err
	}
	for reply := make([]byte, 4096); ; {
		n, _, err := unix.Recvfrom(socket, reply, unix.MSG_DONTWAIT)
		if err != nil {
			return first
		}
		if n >= unix.SizeofNlMsghdr+4 && first == nil {
			first = syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])))
		}
	}
}
