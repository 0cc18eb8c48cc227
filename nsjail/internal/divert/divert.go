// Package divert has the kernel bring a sandbox's connections to a port on its
// loopback, with routes and an nftables table in the sandbox's own network.
//
// Nothing here confines: that network leads nowhere, whatever its rules say.
package divert

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	tableName, chainName = "spawnguard", "output"
	loopbackIndex        = 1
	accept               = 1 // NF_ACCEPT
	create               = unix.NLM_F_CREATE
)

// Unpaced is a congestion control for loopback, where nothing is congested. A host
// may default to BBR, whose pacing timers cost more there than the copying does.
const Unpaced = "reno"

// A Table holds the rules of one network.
type Table struct {
	mu            sync.Mutex
	routes, rules int // netlink sockets of that network
	to            uint16
}

// Options say where a Table sends things.
type Options struct {
	// Own is an address to take, in a range of which all is diverted.
	Own netip.Prefix
	// TCP is the port that gets diverted connections, and DNS the one that gets queries.
	TCP, DNS uint16
	// Kept are ports of the loopback that are never diverted.
	Kept []uint16
}

// New sets up a network, given its routing and netfilter sockets, which it then owns.
func New(routes, rules int, o Options) (*Table, error) {
	t := &Table{routes: routes, rules: rules, to: o.TCP}
	const destinationNAT = -100
	changes := [][]byte{
		change(unix.NFT_MSG_NEWTABLE, create, text(unix.NFTA_TABLE_NAME, tableName)),
		change(unix.NFT_MSG_NEWCHAIN, create, text(unix.NFTA_CHAIN_TABLE, tableName), text(unix.NFTA_CHAIN_NAME, chainName), text(unix.NFTA_CHAIN_TYPE, "nat"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, destinationNAT))),
		rule(unix.NLM_F_APPEND, matchPort(unix.IPPROTO_UDP, 53), redirect(o.DNS)),
		rule(unix.NLM_F_APPEND, matchPort(unix.IPPROTO_TCP, 0), matchAddress(o.Own), redirect(o.TCP)),
	}
	for _, port := range append(o.Kept, o.TCP) {
		verdict := nested(unix.NFTA_DATA_VERDICT, number(unix.NFTA_VERDICT_CODE, accept))
		changes = append(changes, rule(unix.NLM_F_APPEND, matchPort(unix.IPPROTO_TCP, port), load(unix.NFT_REG_VERDICT, verdict)))
	}
	err := t.commit(changes...)
	if err == nil {
		// On a loopback interface, an address makes its whole range local.
		header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: uint8(o.Own.Bits()), Index: loopbackIndex}
		err = request(routes, message(unix.RTM_NEWADDR, create, fixed(header), attribute(unix.IFA_LOCAL, o.Own.Addr().AsSlice())))
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	// These go before the kernel's own routes, which serve too, but may be paced.
	_ = t.route(netip.MustParsePrefix("127.0.0.1/32"))
	_ = t.route(o.Own.Masked())
	return t, nil
}

// Add diverts connections to an address and a port, which if zero is any. An
// unspecified address stands for all of its family but loopback.
func (t *Table) Add(address netip.Addr, port uint16) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	prefix := netip.PrefixFrom(address, address.BitLen())
	match := matchAddress(prefix)
	if address.IsLoopback() {
		return t.commit(rule(unix.NLM_F_APPEND, matchPort(unix.IPPROTO_TCP, port), match, redirect(t.to))) // after the kept ports
	}
	if address.IsUnspecified() {
		prefix, match = netip.PrefixFrom(address, 0), matchOutside(address.Is4())
	}
	if err := t.route(prefix); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a route to %s: %w", address, err)
	}
	return t.commit(rule(0, matchPort(unix.IPPROTO_TCP, port), match, redirect(t.to)))
}

// route makes a range local.
func (t *Table) route(prefix netip.Prefix) error {
	header := unix.RtMsg{
		Family: familyOf(prefix.Addr()), Dst_len: uint8(prefix.Bits()),
		Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_STATIC, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL,
	}
	return request(t.routes, message(unix.RTM_NEWROUTE, create, fixed(header), attribute(unix.RTA_DST, prefix.Addr().AsSlice()),
		attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex)),
		nested(unix.RTA_METRICS, text(unix.RTAX_CC_ALGO, Unpaced))))
}

// Close leaves the rules as they are.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, _ = unix.Close(t.routes), unix.Close(t.rules)
	t.routes, t.rules = -1, -1
}

// Destination returns where a diverted connection was meant to go.
func Destination(conn *net.TCPConn) (to netip.AddrPort, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return to, err
	}
	// The option has one number in both families. The two calls suit it only in size.
	controlErr := raw.Control(func(fd uintptr) {
		if conn.LocalAddr().(*net.TCPAddr).IP.To4() != nil {
			var v4 *unix.IPv6Mreq
			if v4, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
				to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(v4.Multiaddr[4:])), binary.BigEndian.Uint16(v4.Multiaddr[2:]))
			}
			return
		}
		var v6 *unix.IPv6MTUInfo
		if v6, err = unix.GetsockoptIPv6MTUInfo(int(fd), unix.SOL_IPV6, unix.SO_ORIGINAL_DST); err == nil {
			to = netip.AddrPortFrom(netip.AddrFrom16(v6.Addr.Addr), binary.BigEndian.Uint16(binary.NativeEndian.AppendUint16(nil, v6.Addr.Port)))
		}
	})
	return to, errors.Join(controlErr, err)
}

func familyOf(address netip.Addr) uint8 {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (t *Table) commit(changes ...[]byte) error {
	subsystem := []byte{unix.AF_UNSPEC, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}
	err := request(t.rules, message(unix.NFNL_MSG_BATCH_BEGIN, 0, subsystem), slices.Concat(changes...), message(unix.NFNL_MSG_BATCH_END, 0, subsystem))
	if err != nil {
		return fmt.Errorf("add nftables rules: %w", err)
	}
	return nil
}
