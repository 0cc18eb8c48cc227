#!/usr/bin/env bash
# Runs "go test" with the given arguments as the other kind of user: as uid 65534
# for root, and as root for anyone else. The caller builds the test binaries. They
# run in a copy of the checkout, since the other user may not be able to enter it.
set -euo pipefail
self=$(realpath "$0")
checkout=${self%/hack/*}
if ((EUID == 0)); then id=65534 sudo=(); else id=0 sudo=(sudo); fi

# go test calls us back, in a package's directory, to run each test binary.
if [[ ${1-} == --exec ]]; then
	scratch=$2
	run=$(mktemp -d "$scratch/run-XXXXXX")
	install -m 755 "$3" "$run/"
	mkdir "$run/home"
	"${sudo[@]}" chown -R "$id:$id" "$run"
	cd "$scratch/checkout/$(realpath --relative-to "$checkout" .)"
	exec "${sudo[@]}" setpriv --reuid "$id" --regid "$id" --clear-groups \
		env -i HOME="$run/home" PATH="$PATH" LANG=C.UTF-8 CI="${CI-}" SPAWNGUARD_TEST_BIN="$SPAWNGUARD_TEST_BIN" \
		"$run/${3##*/}" "${@:4}"
fi

scratch=$(mktemp -d -t spawnguard-test-XXXXXX)
trap '"${sudo[@]}" rm -rf "$scratch"' EXIT
mkdir "$scratch/checkout"
tar -C "$checkout" -c --exclude ./.git --exclude ./.cache --exclude ./bin --exclude ./dist . | tar -C "$scratch/checkout" -x
(cd "$checkout" && cp -r --parents .cache/podman "$scratch/checkout") # a real seccomp profile
chmod -R a+rX "$scratch"
echo "As uid $id:"
go test -count=1 -tags seccomp -exec "'$self' --exec '$scratch'" "$@"
