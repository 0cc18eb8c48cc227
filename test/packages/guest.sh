install "$programs"/spawnguard-{mcp,scan} "$root/usr/local/bin/"
profile=.cache/podman/usr/share/containers/seccomp.json
install -D "$checkout/$profile" "$root/$profile"
