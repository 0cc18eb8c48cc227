install "$checkout/.cache/apparmor/sbin/apparmor_parser" "$root/usr/bin/"
cp "$checkout/deploy/apparmor/spawnguard" "$root/tests/profile"
install -D -t "$root/etc/apparmor.d/abi" "$checkout/.cache/apparmor/etc/apparmor.d/abi/3.0"
