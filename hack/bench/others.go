package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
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

func (b *bench) others() []result {
	settings := b.temp + "/settings.json"
	check(os.WriteFile(settings, []byte(runtimeSettings), 0o644))
	runtime := program(b.checkout+"/test/bwrap/node_modules/.bin/srt", "--settings", settings, trivial)

	s := interleave(*rounds/25+1, settle, program(b.run(trivial)...), b.runc(), runtime)
	b.bars = append(b.bars, bar{"runc", s[1].median(), false}, bar{"sandbox-runtime", s[2].median(), false})
	return []result{
		{"`spawnguard run`", "runc", s[0].median(), s[1].median(), "ms", ""},
		{"`spawnguard run`", "sandbox-runtime", s[0].median(), s[2].median(), "ms", ""},
	}
}

// runc never runs as root, as which it would add to the machine's cgroups.
func (b *bench) runc() func() {
	uid, gid := os.Getuid(), os.Getgid()
	var attr syscall.SysProcAttr
	if uid == 0 {
		const nobody = 65534
		uid, gid, attr.Credential = nobody, nobody, &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	bundle := b.temp + "/bundle"
	check(os.Chmod(b.temp, 0o755))
	for _, dir := range []string{bundle, bundle + "/rootfs"} {
		check(os.Mkdir(dir, 0o755))
		check(os.Chown(dir, uid, gid))
	}
	check(os.WriteFile(bundle+"/config.json", fmt.Appendf(nil, runcConfig, trivial, uid, gid), 0o644))
	return func() {
		cmd := exec.Command("runc", "--root", bundle+"/state", "run", "--bundle", bundle, "spawnguard-bench")
		cmd.SysProcAttr = &attr
		check(cmd.Run())
	}
}
