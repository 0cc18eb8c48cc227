package view

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
)

// A standIn is a copy that takes the place of a file in /etc, where a program
// would make something else of the real one inside a sandbox than outside.
type standIn struct{ path, text string }

const maxStandInBytes = 1 << 20

func (v *View) addStandIns(request *Request) {
	// Root's sandboxes map every owner, and another user's name is not the caller's.
	if uid := os.Geteuid(); uid == 0 || int(request.UID) != uid || v.At("/dev").Access != Kernel {
		return
	}
	v.addAccount("passwd", os.Geteuid(), directoryUser)
	v.addAccount("group", os.Getegid(), directoryGroup)
	v.addSSHIncludes("/etc/ssh/ssh_config", false, map[string]bool{})
}

// readShared returns a file that the command could read, and its real path.
func (v *View) readShared(name string) (file standIn, ok bool) {
	real, err := v.files.resolve(name)
	if err != nil || v.At(real.path).Access != ReadOnly {
		return file, false
	}
	text := v.files.head(real.path, maxStandInBytes)
	return standIn{real.path, text}, text != "" && len(text) < maxStandInBytes
}

// addAccount lists an id that a directory service knows, as the sandbox cannot
// reach that.
func (v *View) addAccount(database string, id int, entry func() string) {
	file, ok := v.readShared("/etc/" + database)
	number := strconv.Itoa(id)
	for line := range strings.Lines(file.text) {
		_, line, _ = strings.Cut(line, ":")
		if _, line, _ = strings.Cut(line, ":"); strings.HasPrefix(line, number+":") {
			return
		}
	}
	if ok && entry() != "" {
		v.standIns = append(v.standIns, standIn{file.path, strings.TrimSuffix(file.text, "\n") + "\n" + entry() + "\n"})
	}
}

var directoryUser = sync.OnceValue(func() string {
	uid, gid := strconv.Itoa(os.Geteuid()), strconv.Itoa(os.Getegid())
	if fields := lookUp("passwd", uid); len(fields) == 7 {
		fields[1] = "x"
		return strings.Join(fields, ":")
	}
	name := cmp.Or(os.Getenv("USER"), os.Getenv("LOGNAME"))
	home := cmp.Or(os.Getenv("HOME"), StandInHome)
	if name == "" || strings.ContainsAny(name+home, ":\n") {
		return ""
	}
	return strings.Join([]string{name, "x", uid, gid, "", home, "/bin/sh"}, ":")
})

// directoryGroup leaves out the members, who may be a whole company.
var directoryGroup = sync.OnceValue(func() string {
	gid := strconv.Itoa(os.Getegid())
	if fields := lookUp("group", gid); len(fields) == 4 {
		return fields[0] + ":x:" + gid + ":"
	}
	return ""
})

// lookUp asks the C library's name service, which this program does not link.
func lookUp(database, id string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	found, _ := exec.CommandContext(ctx, "/usr/bin/getent", database, id).Output()
	line, _, _ := strings.Cut(string(found), "\n")
	return strings.Split(line, ":")
}

// addSSHIncludes gives the user a copy of each file that ssh's configuration
// includes. ssh stops at one that is neither root's nor the user's, and in the
// sandbox root's files seem to be nobody's.
func (v *View) addSSHIncludes(name string, included bool, seen map[string]bool) {
	file, ok := v.readShared(name)
	if !ok || seen[file.path] {
		return
	}
	// What ssh would distrust outside stays as it is.
	if real := v.files.lstat(file.path); included && real.uid == 0 && real.mode&0o022 == 0 {
		v.standIns = append(v.standIns, file)
	}
	seen[file.path] = true
	for line := range strings.Lines(file.text) {
		words := strings.FieldsFunc(line, func(r rune) bool { return r <= ' ' || r == '=' || r == '"' })
		for i := 1; i < len(words) && strings.EqualFold(words[0], "include"); i++ {
			pattern := words[i]
			if !path.IsAbs(pattern) {
				pattern = "/etc/ssh/" + pattern
			}
			v.files.listed[path.Dir(pattern)] = true
			matches, _ := filepath.Glob(pattern)
			for _, match := range matches {
				v.addSSHIncludes(match, true, seen)
			}
		}
	}
}

// covering returns the files whose paths lead to one that is shared. It reads the
// host afresh, as a view may be in use by several launches.
func (v *View) covering(files map[string]string) (standIns []standIn) {
	host := newResolver("")
	for name, text := range files {
		if real, err := host.resolve(name); err == nil && real.isRegular() && v.At(real.path).Access.shared() && v.At("/dev").Access == Kernel {
			standIns = append(standIns, standIn{real.path, text})
		}
	}
	return standIns
}

func standInMounts(standIns []standIn) (mounts []plan.Mount) {
	for i, file := range standIns {
		place := "/dev/.stand-in" + strconv.Itoa(i)
		mounts = append(mounts, plan.Mount{Kind: plan.File, Source: file.text, Target: place},
			plan.Mount{Kind: plan.Bind, Stored: true, Source: place, Target: file.path, Attr: frozenData, Optional: true})
	}
	return mounts
}

// standInDirectories makes at place the user's own copies of the directories in
// one that has a second group. Overlayfs cannot copy those up for an ordinary
// user, so git could not replace the files in them.
func standInDirectories(dir, place string) (steps []plan.Mount) {
	const most = 256
	var stat unix.Stat_t
	if os.Geteuid() == 0 || unix.Lstat(dir, &stat) != nil || int(stat.Uid) == os.Geteuid() && int(stat.Gid) == os.Getegid() {
		return nil
	}
	_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if len(steps) == most {
			return fs.SkipAll
		}
		if err == nil && entry.IsDir() && unix.Access(name, unix.R_OK|unix.W_OK|unix.X_OK) == nil {
			steps = append(steps, plan.Mount{Kind: plan.Directory, Target: place + name[len(dir):]})
		}
		return nil
	})
	return steps
}
