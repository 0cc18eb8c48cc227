# Boots this machine's systemd with the least that gives a system manager, a
# manager for uid 65534, and a bus for each.
add_program /lib/systemd/systemd /usr/bin/{busctl,systemctl,systemd-run,dbus-daemon}
[[ ! -e /lib/systemd/systemd-executor ]] || add_program /usr/lib/systemd/systemd-executor
ln -s ../lib/systemd/systemd "$root/sbin/init"
cp -r testdata/etc "$root/"
echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
echo ID=guest >"$root/etc/os-release"

# What the example unit's comment asks for.
install "$checkout/bin/spawnguard-mcp" "$root/usr/local/bin/"
cp "$checkout/deploy/systemd/spawnguard-mcp.service" "$root/etc/systemd/system/"
echo spawnguard:x:999:999::/home/spawnguard:/bin/sh >>"$root/etc/passwd"
echo spawnguard:x:999: >>"$root/etc/group"
mkdir -p "$root/srv/spawnguard" "$root/etc/spawnguard" "$root/var/lib"
echo 0123456789abcdef >"$root/etc/spawnguard/tokens"
