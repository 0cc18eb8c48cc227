package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/roots"
	"github.com/spawnguard/spawnguard/internal/toolconfig"
	"github.com/spawnguard/spawnguard/profiles"
)

// A condition is something about the host that matters in a sandbox.
type condition struct {
	Name   string `json:"name"`
	Found  string `json:"found"`
	Effect string `json:"effect"`
}

func findConditions(host hostFacts) []condition {
	conditions := []condition{}
	note := func(name string, found []string, effect string) {
		const most = 6
		if len(found) > most {
			found = append(found[:most-1], fmt.Sprintf("and %d more", len(found)-most+1))
		}
		if len(found) > 0 {
			conditions = append(conditions, condition{name, strings.Join(found, ", "), effect})
		}
	}
	note("older-landlock", landlockGaps(host.landlockABI), "The report of a run names each guarantee that this weakens.")

	managers, links := examinePath()
	note("version-managers", managers, "Their shims choose the same versions inside. Install new versions outside.")
	note("linked-programs", links, "Unless a link lies in the project, its program is shared read-only, and so is a virtual environment or other prefix with bin and lib around that.")

	passed, withheld := examineCertificates()
	note("certificates", passed, "They are passed on, with their files, to a command that has a network.")
	note("withheld-certificates", withheld, "Each must be an absolute path to certificates alone, with no private key. Otherwise pass it on with --env and --ro.")

	if !host.root {
		note("directory-user", unlistedUser(), "The sandbox gets an entry for you, from getent or else from $USER.")
		note("ssh-includes", glob("/etc/ssh/ssh_config.d/*"), "Root's files look like nobody's inside, so ssh gets copies of these that it trusts.")
		note("second-groups", secondGroups(), "Their files can be used and staged, but show as nogroup's, and chgrp to them fails. Run newgrp first if that matters.")
	}

	devices := glob("/dev/dri", "/dev/nvidia[0-9c]*", "/dev/nvidia-uvm", "/dev/kfd", "/dev/dxg", "/dev/accel", "/dev/kvm", "/dev/fuse", "/dev/net/tun")
	isClosed := func(name string) bool { return !hostpath.IsDir(name) && unix.Access(name, unix.R_OK|unix.W_OK) != nil }
	note("devices", slices.DeleteFunc(devices, isClosed), "A command gets one only with --device PATH.")

	note("podman-profile", glob("/etc/containers/seccomp.json", "/usr/share/containers/seccomp.json"), "--seccomp-profile reads it as Podman does.")
	note("caches", slices.DeleteFunc([]string{
		cmp.Or(os.Getenv("pnpm_config_store_dir"), cmp.Or(os.Getenv("PNPM_HOME"), hostpath.UserDir("XDG_DATA_HOME", ".local/share")+"/pnpm")+"/store"),
		cmp.Or(os.Getenv("PLAYWRIGHT_BROWSERS_PATH"), hostpath.UserDir("XDG_CACHE_HOME", ".cache")+"/ms-playwright"),
	}, func(dir string) bool { return !hostpath.IsDir(dir) }), "These stay outside. Each project has its own, which lasts; fill it in a run that has a network.")
	return conditions
}

func glob(patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern)
		paths = append(paths, matches...)
	}
	return paths
}

func landlockGaps(abi int) (gaps []string) {
	for _, later := range []struct {
		abi int
		gap string
	}{
		{2, "it forbids renames between directories (until Linux 5.19)"},
		{3, "it does not govern truncation (6.2)"},
		{6, "it does not scope signals or abstract sockets (6.12)"},
		{9, "it leaves sockets in read-only directories open (7.1)"},
	} {
		if abi > 0 && abi < later.abi {
			gaps = append(gaps, later.gap)
		}
	}
	return gaps
}

func examinePath() (managers, links []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if manager, root := toolconfig.ManagerOf(dir); manager != nil {
			managers = append(managers, root)
		} else if real := hostpath.Real(dir); filepath.IsAbs(dir) && !hostpath.IsSystem(real) {
			entries, _ := os.ReadDir(dir)
			for _, entry := range entries {
				name := filepath.Join(dir, entry.Name())
				if target := hostpath.Real(name); hostpath.IsProgram(target) && filepath.Dir(target) != real && !hostpath.IsSystem(target) {
					links = append(links, name)
				}
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(managers))), slices.Compact(slices.Sorted(slices.Values(links)))
}

// examineCertificates asks what a run with a network would get.
func examineCertificates() (passed, withheld []string) {
	spec, err := profiles.Resolve(profiles.Grant{Net: profiles.HostNetwork}, profiles.Call{Program: "true"})
	for _, name := range roots.Variables() {
		switch value := os.Getenv(name); {
		case value == "" || err != nil:
		case slices.Contains(spec.Env, name+"="+value):
			passed = append(passed, name)
		default:
			withheld = append(withheld, name)
		}
	}
	return passed, withheld
}

func unlistedUser() []string {
	if _, listed := hostpath.AccountHome(); listed {
		return nil
	}
	return []string{"/etc/passwd does not list user " + strconv.Itoa(os.Geteuid())}
}

func secondGroups() (ids []string) {
	groups, _ := os.Getgroups()
	for _, gid := range groups {
		if gid != os.Getegid() {
			ids = append(ids, strconv.Itoa(gid))
		}
	}
	return ids
}
