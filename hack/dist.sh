#!/usr/bin/env bash
# Packs the programs in bin/ as a tarball and a .deb in the given directory, with
# a tarball of the launcher for arm64.
set -euo pipefail
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
checkout=$PWD
PATH=$checkout/.cache/bin:$PATH
programs=${SPAWNGUARD_TEST_BIN:-bin}
VERSION=$("$programs/spawnguard" --version | awk '{ print $NF }')
ARCH=$(go env GOHOSTARCH)
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export VERSION ARCH SOURCE_DATE_EPOCH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

# The tree is what goes under /usr or /usr/local.
tree=$work/tree
share=$tree/share
install -D -t "$tree/bin" "$programs"/spawnguard{,-mcp,-scan}
mkdir -p "$share"/{man/man1,bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d,doc/spawnguard}
go run ./hack/genman "$share/man/man1" "$tree/bin/spawnguard"
gzip -9n "$share"/man/man1/*
"$tree/bin/spawnguard" completion bash >"$share/bash-completion/completions/spawnguard"
"$tree/bin/spawnguard" completion zsh >"$share/zsh/vendor-completions/_spawnguard"
"$tree/bin/spawnguard" completion fish >"$share/fish/vendor_completions.d/spawnguard.fish"
install -D -m 644 -t "$share/spawnguard/apparmor" deploy/apparmor/spawnguard
cp -r docs "$share/doc/spawnguard/"
cp -r deploy "$share/doc/spawnguard/examples"
find . -maxdepth 1 -name "*.md" -exec cp -t "$share/doc/spawnguard" {} +

# copyright prints our licence and those of the modules linked into the programs.
copyright() {
	local module dir file
	cat LICENSE
	while read -r module dir; do
		for file in "$dir"/{LICEN[CS]E,COPYING,NOTICE}*; do
			if [[ -f $file ]]; then printf '\n---- %s\n\n' "$module" && cat "$file"; fi
		done
	done < <(
		echo "Go $(go env GOROOT)"
		go list -deps -tags seccomp -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u
	)
}
copyright >"$work/copyright"
cat "$work/copyright" - >"$share/doc/spawnguard/copyright" <<END

---- The GNU C Library and libseccomp

spawnguard-scan links both statically, under the GNU Lesser General Public License 2.1.
Running make in spawnguard's source links it with other versions.
END

pack() {
	tar -C "$1" -c --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
		--transform "s,^\.,$2," . | gzip -n >"$out/$2.tar.gz"
}
pack "$tree" "spawnguard-$VERSION-linux-$ARCH"

cp -r hack/deb/. "$work"
(cd "$work" && nfpm package --packager deb --target "$out/spawnguard_${VERSION}_$ARCH.deb")

CGO_ENABLED=0 GOARCH=arm64 go build -trimpath -ldflags '-s -w' -o "$work/arm64/bin/" ./cmd/spawnguard
install -D -m 644 -t "$work/arm64/share/doc/spawnguard" "$work/copyright"
pack "$work/arm64" "spawnguard-launcher-$VERSION-linux-arm64"

cd "$out"
sha256sum spawnguard*"$VERSION"* >SHA256SUMS
