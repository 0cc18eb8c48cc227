package plan

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/spawnguard/spawnguard/internal/wire"
	"golang.org/x/sys/unix"
)

const (
	lengthSize     = 4
	maxAttachments = 253 // SCM_MAX_FD
)

// Send writes a payload and descriptors to a stream socket. Callers that share
// a socket take turns.
func Send(socket int, payload Payload, attached ...int) error {
	data := wire.Append(make([]byte, lengthSize, 64), payload.code)
	binary.NativeEndian.PutUint32(data, uint32(len(data)-lengthSize))
	return SendBytes(socket, data, attached)
}

// SendBytes writes all of data, with the descriptors on its first byte.
func SendBytes(socket int, data []byte, attached []int) error {
	var rights []byte
	if len(attached) > 0 {
		rights = unix.UnixRights(attached...)
	}
	for len(data) > 0 {
		n, err := unix.SendmsgN(socket, data, rights, nil, unix.MSG_NOSIGNAL)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		data, rights = data[n:], nil
	}
	return nil
}

// Receive reads a payload and its descriptors. It returns io.EOF when the other
// side has gone.
func Receive(socket int, into Payload) ([]int, error) {
	var size [lengthSize]byte
	attached, err := ReceiveBytes(socket, size[:])
	if err != nil {
		return nil, err
	}
	data := make([]byte, binary.NativeEndian.Uint32(size[:]))
	if _, err := ReceiveBytes(socket, data); err != nil {
		return attached, err
	}
	return attached, decode(data, into)
}

// ReceiveBytes fills data, and returns the descriptors that came with it.
func ReceiveBytes(socket int, data []byte) (attached []int, err error) {
	var control [unix.SizeofCmsghdr + 4*maxAttachments + 4]byte
	for len(data) > 0 {
		n, controlSize, flags, _, err := unix.Recvmsg(socket, data, control[:], unix.MSG_CMSG_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.ECONNRESET), err == nil && n == 0:
			return attached, io.EOF
		case err != nil:
			return attached, err
		}
		messages, _ := unix.ParseSocketControlMessage(control[:controlSize]) // the kernel wrote them
		for i := range messages {
			rights, _ := unix.ParseUnixRights(&messages[i])
			attached = append(attached, rights...)
		}
		if flags&unix.MSG_CTRUNC != 0 {
			return attached, unix.EMFILE
		}
		data = data[n:]
	}
	return attached, nil
}

// WriteAll writes all of data to any kind of file.
func WriteAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}
