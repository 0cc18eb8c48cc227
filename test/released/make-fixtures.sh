#!/usr/bin/env bash
# Builds the programs of a commit, and keeps what they write in testdata/VERSION:
#
#	test/released/make-fixtures.sh e9168d5
#
# Run it once for each release. It needs git, Go, GNU tar, curl and python3.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
commit=$(git -C "$here" rev-parse --verify "${1:?name a commit}^{commit}")
# The tests know this path. The server's address is the one in every-key.json.
top=/tmp/spawnguard-released address=127.0.0.1:61777
umask 022
mkdir "$top"
trap 'jobs -p | xargs -r kill; rm -rf "$top"' EXIT
mkdir -p "$top"/{source,out/policies} "$top"/home/{app,docs,notes,out,scratch}
git -C "$here/../.." archive "$commit" | tar -C "$top/source" -x
(cd "$top/source" && CGO_ENABLED=0 go build -o "$top/bin/" ./cmd/spawnguard ./cmd/spawnguard-mcp)
python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])' "$top/home/agent.sock"
out=$top/out
clean=(env -i HOME="$top/home" PATH="$top/bin:/usr/bin:/bin")
spawnguard() { "${clean[@]}" spawnguard "$@"; }
echo "$commit" >"$out/commit"

# No program writes every key, so that policy is ours, and the release checks it.
cd "$top/home"
for file in app/.env app/readme app/private docs/guide notes/todo; do echo "text of $file" >"$file"; done
cd app
spawnguard policy init --root . --allow cat,ls --allow-write touch "$out/policies/init.json"
spawnguard run --learn "$out/policies/learnt.json" -- sh -c 'cat ../docs/guide >copy'
spawnguard policy schema >"$out/policies/policy.schema.json"
cp "$here/testdata/every-key.json" "$out/policies/"
spawnguard policy check "$out/policies/every-key.json"

# The journal. The first calls are there to be rotated away.
token=a-token-for-the-fixtures
"${clean[@]}" SPAWNGUARD_TOKEN=$token spawnguard-mcp --policy "$out/policies/every-key.json" --http $address &
post() {
	"${clean[@]}" curl -fsS --retry 5 --retry-connrefused -H "Authorization: Bearer $token" -H 'Content-Type: application/json' \
		-H 'Accept: application/json, text/event-stream' -o /dev/null "$@" http://$address/mcp
}
session=$(post -w '%header{mcp-session-id}' -d '{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params":
	{"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "fixtures", "version": "1"}}}')
call() {
	post -H "Mcp-Session-Id: $session" -d '{"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params":
		{"name": "execute_command", "arguments": '"$1"'}}'
}
for _ in {1..12}; do call '{"command": "cat", "args": ["readme"]}'; done
call '{"command": "rm", "args": ["readme"]}'
call '{"command": "cat", "args": ["no such file é"]}'
call '{"command": "echo", "args": ["goodbye"]}'
call '{"command": "touch", "args": ["new"], "dryRun": true}'
call '{"command": "sh", "args": ["-c", "while :; do :; done"], "timeoutMs": 100}'
call '{"command": "sh", "args": ["-c", "printf %5000s x"]}'
call '{"command": "curl", "args": ["-s", "http://'$address'/healthz"]}'
kill $! && wait $!
cp -r ../journal "$out/"
spawnguard log --json ../journal >"$out/journal-calls.jsonl"
spawnguard log verify ../journal | awk '$1 == "head" { print $2 }' >"$out/journal-head"

# The stage. What apply must give comes from making the same changes unconfined.
pack() { tar -C "$1" -c --format=pax --sort=name --owner=0 --group=0 --numeric-owner --hard-dereference --xattrs --xattrs-include='user.*' -f "$out/$2" .; }
mkdir -p "$top/home/tree"/{replaced/inner,removed}
cd "$top/home/tree"
for file in kept changed deleted script becomes-directory replaced/{old,inner/old} removed/old; do echo "old $file" >"$file"; done
ln -s kept retargeted
pack . tree-before.tar
changes='echo new >added; printf "\0\1\2" >binary; echo more >>changed; rm -r deleted removed; chmod 755 script
	ln -s changed link; ln -sfn added retargeted; rm -r replaced; mkdir replaced empty; echo new >replaced/new
	rm becomes-directory; mkdir becomes-directory; echo new >becomes-directory/new'
spawnguard run --stage "$top/stage" -- sh -ec "$changes"
pack "$top/stage" stage.tar
spawnguard diff "$top/stage" >"$out/stage.patch"
sh -ec "$changes"
pack . tree-after.tar

fixtures=$here/testdata/$(spawnguard --version | awk '{ print $NF }')
rm -rf "$fixtures"
chmod -R a+rX "$out"
cp -r "$out" "$fixtures"
