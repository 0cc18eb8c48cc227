package main

import (
	"fmt"
	"log"
	"os"
)

// runcConfig has the same namespaces, and the host's root read-only.
const runcConfig = `{
  "ociVersion": "1.0.2",
  "process": {"user": {"uid": 0, "gid": 0}, "args": [%q], "cwd": "/", "noNewPrivileges": true},
  "root": {"path": "rootfs", "readonly": true},
  "mounts": [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
    {"destination": "/usr", "source": "/usr", "options": ["rbind", "ro"]},
    {"destination": "/bin", "source": "/bin", "options": ["rbind", "ro"]},
    {"destination": "/lib", "source": "/lib", "options": ["rbind", "ro"]},
    {"destination": "/lib64", "source": "/lib64", "options": ["rbind", "ro"]}
  ],
  "linux": {
    "uidMappings": [{"containerID": 0, "hostID": %d, "size": 1}],
    "gidMappings": [{"containerID": 0, "hostID": %d, "size": 1}],
    "namespaces": [{"type": "user"}, {"type": "mount"}, {"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}]
  }
}`

const runtimeSettings = `{
  "network": {"allowedDomains": [], "deniedDomains": []},
  "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}`

func (b *bench) beside(name string, peer ...string) []result {
	s := interleave(*rounds/25+1, settle, program(b.run(trivial)...), program(peer...))
	b.bars = append(b.bars, bar{name, s[1].median(), false})
	return []result{{"`spawnguard run`", name, s[0].median(), s[1].median(), "ms", ""}}
}

func (b *bench) sandboxRuntimePath() string { return b.checkout + "/test/bwrap/node_modules/.bin/srt" }

func (b *bench) sandboxRuntime() []result {
	settings := b.temp + "/settings.json"
	check(os.WriteFile(settings, []byte(runtimeSettings), 0o644))
	return b.beside("sandbox-runtime", b.sandboxRuntimePath(), "--settings", settings, trivial)
}

func (b *bench) runc() []result {
	if os.Getuid() == 0 {
		log.Print("skipping runc: as root it would add to the machine's cgroups")
		return nil
	}
	bundle := b.temp + "/bundle"
	check(os.MkdirAll(bundle+"/rootfs", 0o755))
	check(os.WriteFile(bundle+"/config.json", fmt.Appendf(nil, runcConfig, trivial, os.Getuid(), os.Getgid()), 0o644))
	return b.beside("runc", "runc", "--root", bundle+"/state", "run", "--bundle", bundle, "spawnguard-bench")
}
