package proxy

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

// The numbers of RFC 1928 and, for passwords, RFC 1929.
const (
	socksVersion         = 5
	socksPasswordVersion = 1
	socksConnect         = 1

	methodNone         = 0
	methodPassword     = 2
	methodUnacceptable = 0xff

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	replySucceeded         = 0
	replyNotAllowed        = 2
	replyHostUnreachable   = 4
	replyConnectionRefused = 5
	replyBadCommand        = 7
	replyBadAddress        = 8
)

func (p *Proxy) serveSOCKS(ctx context.Context, client stream) {
	_, _ = client.reader.Discard(1)
	methods, err := readCounted(client.reader)
	if err != nil || !slices.Contains(methods, methodNone) {
		_, _ = client.Write([]byte{socksVersion, methodUnacceptable})
		return
	}
	_, _ = client.Write([]byte{socksVersion, methodNone})
	origin, t, code := p.connectSOCKS(ctx, client)
	_, err = client.Write([]byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0})
	if err == nil && code == replySucceeded {
		p.tunnel(ctx, client, origin, t)
	}
}

func (p *Proxy) connectSOCKS(ctx context.Context, client stream) (origin stream, t target, code byte) {
	command, host, port, err := readSOCKSMessage(client.reader)
	if err != nil {
		return origin, t, replyBadAddress
	}
	if command != socksConnect {
		return origin, t, replyBadCommand
	}
	if t, err = newTarget(host, port); err != nil {
		return origin, t, replyBadAddress
	}
	_ = client.SetReadDeadline(time.Time{})
	origin, _, err = p.connect(ctx, t, false)
	switch {
	case err == nil:
		return origin, t, replySucceeded
	case errors.As(err, new(*refusal)):
		return origin, t, replyNotAllowed
	case errors.Is(err, syscall.ECONNREFUSED):
		return origin, t, replyConnectionRefused
	}
	return origin, t, replyHostUnreachable
}

// readSOCKSMessage reads a request or a reply, which share their form.
func readSOCKSMessage(reader *bufio.Reader) (code byte, host string, port uint16, err error) {
	header, err := readBytes(reader, 4)
	if err != nil {
		return 0, "", 0, err
	}
	var raw []byte
	switch header[3] {
	case addressIPv4:
		raw, err = readBytes(reader, 4)
	case addressIPv6:
		raw, err = readBytes(reader, 16)
	case addressName:
		raw, err = readCounted(reader)
	default:
		err = errors.New("unknown kind of SOCKS address")
	}
	if err != nil {
		return 0, "", 0, err
	}
	host = string(raw)
	if addr, ok := netip.AddrFromSlice(raw); ok && header[3] != addressName {
		host = addr.String()
	}
	err = binary.Read(reader, binary.BigEndian, &port)
	return header[1], host, port, err
}

func readBytes(reader io.Reader, count int) ([]byte, error) {
	data := make([]byte, count)
	_, err := io.ReadFull(reader, data)
	return data, err
}

func readCounted(reader *bufio.Reader) ([]byte, error) {
	count, err := reader.ReadByte()
	if err != nil {
		return nil, err
	}
	return readBytes(reader, int(count))
}

func appendCounted(message []byte, text string) []byte {
	return append(append(message, byte(len(text))), text...)
}

func (u *upstream) tunnelSOCKS(conn stream, t target) error {
	if err := u.greetSOCKS(conn); err != nil {
		return err
	}
	message := []byte{socksVersion, socksConnect, 0}
	switch {
	case t.addr.Is4():
		message = append(append(message, addressIPv4), t.addr.AsSlice()...)
	case t.addr.Is6():
		message = append(append(message, addressIPv6), t.addr.AsSlice()...)
	default:
		message = appendCounted(append(message, addressName), t.host)
	}
	if _, err := conn.Write(binary.BigEndian.AppendUint16(message, t.port)); err != nil {
		return err
	}
	code, _, _, err := readSOCKSMessage(conn.reader)
	if err == nil && code != replySucceeded {
		err = fmt.Errorf("answered SOCKS error %d", code)
	}
	return err
}

func (u *upstream) greetSOCKS(conn stream) error {
	exchange := func(message ...byte) (byte, error) {
		if _, err := conn.Write(message); err != nil {
			return 0, err
		}
		answer, err := readBytes(conn.reader, 2)
		return answer[1], err
	}
	method, err := exchange(socksVersion, 2, methodNone, methodPassword)
	if err != nil || method == methodNone {
		return err
	}
	password, _ := u.user.Password()
	status, err := exchange(appendCounted(appendCounted([]byte{socksPasswordVersion}, u.user.Username()), password)...)
	if err == nil && status != replySucceeded {
		err = errors.New("refused the user name and password")
	}
	return err
}
