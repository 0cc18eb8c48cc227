install "$checkout/.cache/apparmor/sbin/apparmor_parser" "$root/usr/bin/"
add_libraries_of "$root/usr/bin/apparmor_parser"
cp "$checkout/deploy/apparmor/spawnguard" "$root/tests/profile"
install -D -t "$root/etc/apparmor.d/abi" "$checkout/.cache/apparmor/etc/apparmor.d/abi/3.0"
