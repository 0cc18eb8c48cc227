# The firewall's modules, for the kernel to load when it needs them.
modules=$(cd "$checkout/.cache/kernel" && echo lib/modules/* usr/lib/modules/* | tr ' ' '\n' | grep -vF '*' | head -1)
(cd "$checkout/.cache/kernel" && find "$modules" \( -name 'nf_tables.ko*' -o -name 'nft_redir.ko*' -o -name 'nft_chain_nat.ko*' -o -name 'nf_nat.ko*' \
	-o -name 'nf_conntrack.ko*' -o -name 'nf_defrag_*' -o -name 'nfnetlink.ko*' -o -name '*crc32c*' \) -exec cp --parents -t "$work" {} +)
mv "$work/${modules%/*}" "$root/usr/lib/"
ln -s ../bin/busybox "$root/usr/sbin/modprobe"
sed -i '1i depmod 2>/dev/null' "$root/tests/start"
