#!/usr/bin/env bash
# Installs what is missing for a purpose, on Debian or Ubuntu: packages as root
# or through sudo, and the rest under .cache/.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.cache/bin:$PATH:/usr/sbin:/sbin

golangci_lint=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# Each entry is PACKAGE:PROOF, the proof being a program or a file that it brings.
build_packages=(make:make gcc:gcc libc6-dev:/usr/include/stdio.h)
dist_packages=()
if [[ $(uname -m) == x86_64 ]]; then
	dist_packages=(gcc-aarch64-linux-gnu:aarch64-linux-gnu-gcc libc6-dev-arm64-cross:/usr/aarch64-linux-gnu/include/stdio.h)
fi
peer_packages=(
	bubblewrap:bwrap
	nodejs:node
	npm:npm
	ripgrep:rg
	runc:runc
	socat:socat
)
test_packages=(
	busybox-static:/usr/share/doc/busybox-static
	cargo:/usr/bin/cargo
	cpio:cpio
	curl:curl
	dbus:/usr/bin/dbus-daemon
	default-jdk-headless:javac
	docker.io:docker
	git:git
	git-lfs:git-lfs
	less:less
	libseccomp-dev:/usr/include/seccomp.h
	man-db:man
	openssh-client:ssh
	postgresql-client:psql
	pkg-config:pkg-config
	procps:ps
	python3:/usr/bin/python3
	python3-pip:/usr/bin/pip3
	qemu-system-arm:qemu-system-aarch64
	qemu-system-x86:qemu-system-x86_64
	rbenv:rbenv
	rpm:rpm
	sqlite3:sqlite3
	redis-server:redis-server
	systemd:/usr/bin/busctl
	tmux:tmux
	util-linux:setpriv
	xz-utils:xz
)

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

update_lists() {
	[[ ${lists_updated-} ]] || as_root apt-get update -qq
	lists_updated=1
}

install_packages() {
	local entry missing=()
	for entry; do
		[[ -e ${entry#*:} && ${entry#*:} == /* ]] || command -v "${entry#*:}" >/dev/null || missing+=("${entry%%:*}")
	done
	((${#missing[@]})) || return 0
	if ! command -v apt-get >/dev/null; then
		echo "Install your distribution's equivalents of: ${missing[*]}" >&2
		exit 1
	fi
	echo "Installing ${missing[*]}"
	update_lists
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

install_go_tool() {
	local package=${1%@*} version=${1#*@} program
	if program=$(command -v "${package##*/}") && [[ $(go version -m "$program") == *$'\t'"$version"$'\t'* ]]; then
		return
	fi
	echo "Installing $1"
	GOBIN=$PWD/.cache/bin go install "$1"
}

install_npm_packages() {
	local lock dir
	for lock in {test,hack}/*/package-lock.json; do
		dir=${lock%/*}
		if [[ -e $lock && ! $dir/node_modules/.package-lock.json -nt $lock ]]; then
			npm ci --prefix "$dir" --ignore-scripts --no-audit --no-fund
		fi
	done
}

# The guest's kernel, AppArmor's tools and Podman's profile are only unpacked:
# installing them would change how this machine works.
unpack() {
	local dir=.cache/$1 package=$2 apt_options=("${@:3}")
	rm -rf "$dir.partial"
	mkdir -p "$dir.partial"
	(cd "$dir.partial" && apt-get "${apt_options[@]}" download -qq "$package" && dpkg-deb -x ./*.deb . && rm ./*.deb)
	mv "$dir.partial" "$dir"
}

newest_kernel() {
	apt-cache "${@:2}" depends "linux-image-cloud-$1" linux-image-virtual | awk '/Depends: linux-image-[0-9]/ && !seen++ { print $2 }'
}

# apt gets lists of its own, so that this machine's architectures stay as they are.
unpack_arm64_guest() {
	[[ -d .cache/arm64/kernel && -d .cache/arm64/busybox ]] && return
	local state=$PWD/.cache/arm64/apt
	local apt=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "APT::Sandbox::User=$(id -un)"
		-o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state")
	mkdir -p "$state/lists/partial"
	# A source that has no arm64 fails, and the others may do.
	apt-get "${apt[@]}" update -qq || true
	[[ -d .cache/arm64/kernel ]] || unpack arm64/kernel "$(newest_kernel arm64 "${apt[@]}")" "${apt[@]}"
	[[ -d .cache/arm64/busybox ]] || unpack arm64/busybox busybox-static "${apt[@]}"
	rm -r "$state"
}

unpack_for_tests() {
	[[ -d .cache/kernel && -d .cache/apparmor && -d .cache/podman ]] && return
	update_lists
	local kernel
	kernel=$(newest_kernel amd64)
	[[ -d .cache/kernel ]] || unpack kernel "$kernel"
	[[ -d .cache/apparmor ]] || unpack apparmor apparmor
	[[ -d .cache/podman ]] || unpack podman golang-github-containers-common
}

case ${1-} in
build)
	install_packages "${build_packages[@]}"
	;;
bench)
	install_packages "${build_packages[@]}" "${peer_packages[@]}"
	install_npm_packages
	;;
arm64)
	install_packages "${build_packages[@]}" "${dist_packages[@]}"
	;;
dist)
	install_go_tool "$nfpm"
	;;
test)
	install_packages "${build_packages[@]}" "${dist_packages[@]}" "${peer_packages[@]}" "${test_packages[@]}"
	install_go_tool "$golangci_lint"
	install_go_tool "$nfpm"
	install_npm_packages
	unpack_for_tests
	unpack_arm64_guest
	;;
*)
	echo "usage: $0 build|arm64|test|bench|dist" >&2
	exit 2
	;;
esac
