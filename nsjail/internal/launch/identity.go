package launch

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/kernel"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/nsjail/internal/script"
)

// MapIDs makes ids in init's user namespace mean what they do outside: all of
// them if the caller may, so that files keep their owners, or else its own.
func (i *Init) MapIDs(p *plan.Plan) error {
	if !MaySwitchUser() {
		p.UIDMap, p.GIDMap = identity(os.Geteuid()), identity(os.Getegid())
		return nil
	}
	maps, err := ownMaps()
	if err == nil {
		err = writeMaps(i.Pid(), maps)
	}
	if err == nil {
		return nil
	}
	// The maps of an init that has already failed cannot be written, and it knows why.
	i.Abort()
	if failure := i.readFailure(); failure != nil {
		err = failure
	}
	return &NamespaceError{err}
}

// MaySwitchUser reports whether this process can run commands as others.
func MaySwitchUser() bool {
	return os.Geteuid() == 0 && script.HasCapability(unix.CAP_SETUID) && script.HasCapability(unix.CAP_SETGID)
}

func identity(id int) string { return strconv.Itoa(id) + " " + strconv.Itoa(id) + " 1" }

var mapFiles = [2]string{"uid_map", "gid_map"}

// ownMaps returns maps that take each id of this user namespace to itself.
var ownMaps = sync.OnceValues(func() (maps [2]string, err error) {
	for i, name := range mapFiles {
		own, err := os.ReadFile("/proc/self/" + name)
		if err != nil {
			return maps, err
		}
		for line := range strings.Lines(string(own)) {
			fields := strings.Fields(line)
			maps[i] += fields[0] + " " + fields[0] + " " + fields[2] + "\n"
		}
	}
	return maps, nil
})

func writeMaps(pid int, maps [2]string) error {
	for i, name := range mapFiles {
		fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(maps[i]))
			kernel.CloseAll(fd)
		}
		if err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}
