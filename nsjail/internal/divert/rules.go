package divert

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// An nftables rule is a list of expressions. Each of these passes its value to the
// next in the first register.

func change(kind, flags uint16, attributes ...[]byte) []byte {
	return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, []byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, slices.Concat(attributes...))
}

func rule(flags uint16, expressions ...[]byte) []byte {
	return change(unix.NFT_MSG_NEWRULE, create|flags,
		text(unix.NFTA_RULE_TABLE, tableName), text(unix.NFTA_RULE_CHAIN, chainName), nested(unix.NFTA_RULE_EXPRESSIONS, expressions...))
}

func expression(name string, attributes ...[]byte) []byte {
	return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
}

func compare(operator int32, value []byte) []byte {
	return expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, operator), nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value)))
}

func matchMeta(key int32, value byte) []byte {
	return append(expression("meta", number(unix.NFTA_META_DREG, unix.NFT_REG_1), number(unix.NFTA_META_KEY, key)), compare(unix.NFT_CMP_EQ, []byte{value})...)
}

func payload(header, offset, length int32) []byte {
	return expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1),
		number(unix.NFTA_PAYLOAD_BASE, header), number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, length))
}

func matchPort(protocol byte, port uint16) []byte {
	match := matchMeta(unix.NFT_META_L4PROTO, protocol)
	if port == 0 {
		return match
	}
	return slices.Concat(match, payload(unix.NFT_PAYLOAD_TRANSPORT_HEADER, 2, 2), compare(unix.NFT_CMP_EQ, binary.BigEndian.AppendUint16(nil, port)))
}

// destination loads that many bytes of a packet's destination address.
func destination(is4 bool, length int32) []byte {
	if is4 {
		return append(matchMeta(unix.NFT_META_NFPROTO, unix.NFPROTO_IPV4), payload(unix.NFT_PAYLOAD_NETWORK_HEADER, 16, length)...)
	}
	return append(matchMeta(unix.NFT_META_NFPROTO, unix.NFPROTO_IPV6), payload(unix.NFT_PAYLOAD_NETWORK_HEADER, 24, length)...)
}

func matchAddress(prefix netip.Prefix) []byte {
	first, last := prefix.Masked().Addr().AsSlice(), prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(last); bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	return slices.Concat(destination(prefix.Addr().Is4(), int32(len(last))), compare(unix.NFT_CMP_GTE, first), compare(unix.NFT_CMP_LTE, last))
}

func matchOutside(is4 bool) []byte {
	loopback := netip.IPv6Loopback().AsSlice()
	if is4 {
		loopback = []byte{127}
	}
	return append(destination(is4, int32(len(loopback))), compare(unix.NFT_CMP_NEQ, loopback)...)
}

func load(register int32, data []byte) []byte {
	return expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, register), nested(unix.NFTA_IMMEDIATE_DATA, data))
}

func redirect(port uint16) []byte {
	return append(load(unix.NFT_REG_1, attribute(unix.NFTA_DATA_VALUE, binary.BigEndian.AppendUint16(nil, port))),
		expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1))...)
}
