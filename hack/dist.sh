#!/usr/bin/env bash
# Packs the programs in bin/ as a tarball, a .deb and an rpm in the given
# directory. On amd64 it builds and packs them for arm64 too.
set -euo pipefail
mkdir -p "$1"
out=$(realpath "$1")
cd "$(dirname "$0")/.."
checkout=$PWD
PATH=$checkout/.cache/bin:$PATH
programs=${SPAWNGUARD_TEST_BIN:-bin}
VERSION=$("$programs/spawnguard" --version | awk '{ print $NF }')
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export VERSION SOURCE_DATE_EPOCH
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
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u
	)
}
copyright >"$share/doc/spawnguard/copyright"
cat >>"$share/doc/spawnguard/copyright" <<END

---- The GNU C Library

spawnguard-scan links it statically, under the GNU Lesser General Public License 2.1.
Running make in spawnguard's source links it with another version.
END

cp -r hack/deb/. "$work"

# pack ARCH RPM_ARCH PROGRAMS
pack() {
	local name=spawnguard-$VERSION-linux-$1
	install -t "$tree/bin" "$3"/spawnguard{,-mcp,-scan}
	tar -C "$tree" -c --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" \
		--transform "s,^\.,$name," . | gzip -n >"$out/$name.tar.gz"
	(cd "$work" && ARCH=$1 nfpm package --packager deb --target "$out/spawnguard_${VERSION}_$1.deb")
	# Distributions that use rpm keep zsh's completions elsewhere.
	mv "$share"/zsh/{vendor-completions,site-functions}
	(cd "$work" && ARCH=$1 nfpm package --packager rpm --target "$out/spawnguard-$VERSION-1.$2.rpm")
	mv "$share"/zsh/{site-functions,vendor-completions}
}

if [[ $(go env GOHOSTARCH) == arm64 ]]; then
	pack arm64 aarch64 "$programs"
else
	pack amd64 x86_64 "$programs"
	make -s build-arm64
	pack arm64 aarch64 .cache/arm64/bin
fi

cd "$out"
sha256sum spawnguard*"$VERSION"* >SHA256SUMS
