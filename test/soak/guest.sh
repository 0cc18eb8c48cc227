install "$checkout/bin/spawnguard-mcp" "$root/usr/local/bin/"
