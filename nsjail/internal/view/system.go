package view

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// programDirectories hold programs and no libraries.
var programDirectories = []string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin", "/usr/libexec", "/usr/games"}

var libraryDirectories = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store"}

func (v *View) addPrivate() {
	own := func(dir string, access Access) {
		switch existing := v.grants[dir]; {
		case existing != nil && existing.Access == Hidden:
			existing.Access = access
		case existing == nil && (!v.At(dir).Access.shared() || v.files.lstat(dir).isDir()):
			v.grants[dir] = &Grant{Path: dir, Access: access, isDir: true}
		}
	}
	own("/proc", Kernel)
	own("/dev", Kernel)
	own("/dev/shm", Private)
	own("/tmp", Private)
	own(v.Home, Private)
	// A read-only mount does not stop anyone connecting to the sockets in /run.
	if v.At("/run").Access.shared() && v.grants["/run"] == nil && v.files.lstat("/run").isDir() {
		v.grants["/run"] = &Grant{Path: "/run", Access: Hidden, isDir: true}
	}
}

func (v *View) addSystem(request *Request) {
	for _, dir := range hostpath.SystemDirectories {
		if file, err := v.files.resolve(dir); err == nil {
			v.offerResolved(file, ReadOnly)
		}
	}
	// These often lead into /run, of which only the final file is shared.
	v.offer("/etc/localtime")
	if request.HostNetwork {
		v.offer("/etc/resolv.conf")
	}
}

// knownSecrets are in /etc, and may be readable through a group or by mistake.
var knownSecrets = []string{
	"shadow", "shadow-", "gshadow", "gshadow-", "security/opasswd", "sudoers", "sudoers.d", "krb5.keytab",
	"ssl/private", "pki/tls/private", "letsencrypt", "wireguard", "NetworkManager/system-connections",
	"apt/auth.conf", "apt/auth.conf.d", "docker/key.json", "kubernetes", "rancher", "credstore",
}

// hideSecrets hides what the command could read in /etc but the world cannot.
// Root could read most of it as the owner, even without capabilities.
func (v *View) hideSecrets(disownEtc func() bool) {
	etc := v.At("/etc")
	if !etc.Access.shared() {
		return
	}
	isRoot := os.Geteuid() == 0
	disowned := isRoot && etc.Access == ReadOnly && v.files.lstat("/etc").isDir() && disownEtc()
	if disowned {
		v.grants["/etc"] = &Grant{Path: "/etc", Access: ReadOnly, isDir: true, disowned: true}
	}
	for _, name := range knownSecrets {
		file, err := v.files.resolveIn("/etc", name)
		if err != nil || (disowned && file.uid == 0 && !worldCanRead(file.entry) && file.mode&0o050 == 0) {
			continue
		}
		if unix.Access(file.path, unix.R_OK) == nil || unix.Access(file.path, unix.X_OK) == nil {
			v.hideSecret(file)
		}
	}
	if isRoot && !disowned {
		v.hideUnreadable("/etc")
	}
}

func worldCanRead(e entry) bool { return e.mode&0o004 != 0 || e.isDir() && e.mode&0o001 != 0 }

func (v *View) hideSecret(file resolved) {
	if v.grants[file.path] == nil {
		v.add(file, Hidden, Secret)
	}
}

func (v *View) hideUnreadable(dir string) {
	entries, _ := v.files.list(dir)
	for _, listed := range entries {
		name := hostpath.Child(dir, listed.Name())
		if listed.Type()&os.ModeSymlink != 0 || v.grants[name] != nil {
			continue
		}
		switch e := v.files.lstat(name); {
		case e.err != nil:
		case !worldCanRead(e):
			v.hideSecret(resolved{entry: e, path: name})
		case e.isDir():
			v.hideUnreadable(name)
		}
	}
}
