#!/usr/bin/env bash
# Runs a command with SPAWNGUARD_TEST_BIN naming a copy of bin/ that every user
# can reach, wherever the checkout is.
set -euo pipefail
SPAWNGUARD_TEST_BIN=$(mktemp -d -t spawnguard-programs-XXXXXX)
export SPAWNGUARD_TEST_BIN
trap 'rm -rf "$SPAWNGUARD_TEST_BIN"' EXIT
cp "$(dirname "$0")"/../bin/* "$SPAWNGUARD_TEST_BIN"
chmod -R a+rX "$SPAWNGUARD_TEST_BIN"
"$@"
