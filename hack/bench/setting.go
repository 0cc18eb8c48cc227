package main

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// install copies the programs, as their peers were: the page cache holds a file
// that the linker has just written in small pieces, which take longer to map.
func (b *bench) install() {
	built := b.bin
	b.bin = b.temp + "/bin"
	check(exec.Command("install", "-D", "-t", b.bin, built+"/spawnguard", built+"/spawnguard-mcp", must(os.Executable())).Run())
}

// becomeOrdinary makes this process a user other than root, with an empty home
// and so with no toolchains. Every mount that they add flatters spawnguard.
func (b *bench) becomeOrdinary() {
	if os.Getuid() == 0 {
		const nobody = 65534
		check(os.Chown(b.temp, nobody, nobody))
		check(os.Chown(b.bin, nobody, nobody))
		check(syscall.Setgroups(nil))
		check(syscall.Setgid(nobody))
		check(syscall.Setuid(nobody))
		check(unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) // as for a process that never was root
	}
	// Node may be installed anywhere, and its directory would count as a toolchain.
	if node, err := exec.LookPath("node"); err == nil {
		check(os.Symlink(node, b.bin+"/node"))
	}
	os.Clearenv()
	check(os.Setenv("PATH", "/usr/bin:/bin:/usr/sbin:"+b.bin))
	check(os.Setenv("HOME", b.temp+"/home"))
	check(os.Mkdir(b.temp+"/home", 0o700))
}

// makeProject enters a small repository, so that protected paths are part of the work.
func (b *bench) makeProject() {
	b.project = b.temp + "/project"
	commitAll(b.project, tree(20, 20))
	check(os.Chdir(b.project))
}
