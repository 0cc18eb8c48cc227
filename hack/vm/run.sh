#!/usr/bin/env bash
# Runs a static test binary in a QEMU guest, as root and then as uid 65534:
#
#	CGO_ENABLED=0 go test -tags guest -exec $PWD/hack/vm/run.sh ./test/cgroup
#
# With GOARCH=arm64 the guest is one too. It holds busybox, the launcher and the package's testdata. A
# guest.sh in the package's directory is sourced to add more under $root; if it
# provides /sbin/init, that must start /run-tests.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
checkout=${here%/hack/vm}
work=$(mktemp -d -t spawnguard-guest-XXXXXX)
trap 'rm -rf "$work"' EXIT
root=$work/initramfs/root

# Emulating arm64 is slow, so the two users get a guest each, side by side.
if [[ ${GOARCH-} == arm64 && ! ${GUEST_TURN-} ]]; then
	GUEST_TURN=user "$0" "$@" >"$work/second" &
	status=0
	GUEST_TURN=root "$0" "$@" || status=$?
	wait $! || status=$?
	cat "$work/second"
	exit $status
fi

# The tests write to the second serial port, apart from the kernel's messages, and the
# pulse to the third. The hardening that is turned off only makes emulation slow.
boot_options='console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 norandmaps'
if [[ ${GOARCH-} == arm64 ]]; then
	programs=$checkout/.cache/arm64/bin kernel=$checkout/.cache/arm64/kernel
	busybox=$(find "$checkout/.cache/arm64/busybox" -type f -path '*/bin/busybox')
	# A second processor costs more than it gains here, and page table isolation,
	# which outlives mitigations=off, doubles the time.
	machine=(qemu-system-aarch64 -machine virt -cpu cortex-a72 -smp 1)
	boot_options+=" kpti=0 GUEST_TURN=$GUEST_TURN"
	for port in console output pulse; do machine+=(-chardev "file,id=$port,path=$work/$port" -device "pci-serial,chardev=$port"); done
else
	programs=$checkout/bin kernel=$checkout/.cache/kernel busybox=/bin/busybox
	machine=(qemu-system-x86_64 -smp 2 -serial "file:$work/console" -serial "file:$work/output" -serial "file:$work/pulse")
	boot_options+=' no_timer_check tsc=reliable'
fi

# add_program copies programs to the same paths in the guest, with their libraries.
add_program() {
	local file
	for file; do install -D "$file" "$root$file"; done
	add_libraries_of "$@"
}

add_libraries_of() {
	local file
	for file in $(ldd "$@" | grep -o '[[:space:]]/[^ ]*' | sort -u); do install -D "$file" "$root$file"; done
}

# add_module copies a module of the guest's kernel, to be loaded at boot.
add_module() {
	find "$kernel" -name "$1.ko*" -exec install -D -t "$root/modules" {} +
}

umask 022
mkdir -p "$root"/{usr/{bin,sbin,lib,lib64,local/bin},dev,etc,proc,root,run,sys,tmp,var/tmp,home/nobody,tests}
ln -s usr/{bin,sbin,lib,lib64} "$root"
chmod 1777 "$root/tmp" "$root/var/tmp"
install "$busybox" "$root/usr/bin/"
for applet in $(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$root/usr/bin/$applet"; done
install "$programs/spawnguard" "$root/usr/local/bin/"
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/home/nobody:/bin/sh >"$root/etc/passwd"
printf '%s\n' root:x:0: nogroup:x:65534: >"$root/etc/group"
echo '127.0.0.1 localhost' >"$root/etc/hosts"

add_module overlay
add_module loop

install "$1" "$root/tests/binary"
[[ ! -d testdata ]] || cp -r testdata "$root/tests/"
arguments=("${@:2}")
echo "cd /tests && exec ./binary ${arguments[*]@Q}" >"$root/tests/start"
install "$here/run-tests" "$root/"
install "$here/init" "$work/initramfs/"
install "$busybox" "$work/initramfs/"
[[ ! -e guest.sh ]] || source ./guest.sh
chmod -R a+rX "$root"
(cd "$work/initramfs" && find . | cpio --quiet -o -H newc -R 0:0 >../initrd)

# boot fails if the guest's pulse stops for two minutes.
boot() {
	timeout --foreground 1800 "${machine[@]}" -accel tcg -m 1024 -display none -monitor none -no-reboot -nic none \
		-kernel "$kernel"/boot/vmlinuz-* -initrd "$work/initrd" -append "$boot_options" </dev/null &
	local guest=$!
	while sleep 1 && kill -0 $guest 2>/dev/null; do
		if [[ -s $work/pulse ]] && (($(date +%s) - $(stat -c %Y "$work/pulse") > 120)); then
			kill $guest
			wait $guest || true
			return 1
		fi
	done
}

# Now and then the emulated processors stop with no word from the kernel. A test
# that hangs leaves the pulse going, and so gets no second try.
if ! boot; then
	echo "The whole guest froze, so it is booted once more."
	rm "$work/pulse"
	boot || true
fi
tr -d '\r' <"$work/output"
if ! grep -q '^guest: passed' "$work/output"; then
	echo "The guest's console ended with:"
	tail -n 30 "$work/console"
	exit 1
fi
