package bwrap_test

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	seed  = flag.Uint64("seed", 1, "seed of the generated command lines")
	lines = flag.Int("lines", 120, "how many command lines to generate")
)

// A generator fills in templates, from few enough paths that options collide.
type generator struct {
	*rand.Rand
	freeFDs []string
}

func (g *generator) pick(choices string) string {
	all := strings.Split(choices, "|")
	return all[g.IntN(len(all))]
}

const (
	namespaceTemplates = "--unshare-all|--unshare-user|--unshare-user-try|--unshare-pid|--unshare-ipc|--unshare-net|--share-net|--unshare-cgroup|" +
		"--unshare-uts --hostname box|--unshare-user --uid ID|--unshare-user --gid ID|--unshare-user --disable-userns|--unshare-pid --as-pid-1|" +
		"--cap-add CAP|--cap-drop CAP|--new-session|--die-with-parent|--setenv VAR DEST|--unsetenv VAR|--clearenv|--chdir /usr|--sync-fd 9|--argv0 name"
	mountTemplates = "--bind SRC DEST|--ro-bind SRC DEST|--dev-bind SRC DEST|--bind-try absent DEST|--ro-bind-try SRC DEST|--bind dir DEST|" +
		"--dir DEST|--perms MODE --dir DEST|--tmpfs DEST|--perms MODE --size 8192 --tmpfs DEST|--dev DEST|--symlink DEST DEST|--symlink .. DEST|" +
		"--file FD DEST|--perms MODE --file FD DEST|--bind-data FD DEST|--perms MODE --ro-bind-data FD DEST|--dir /a --chmod MODE /a|" +
		"--tmpfs /b --remount-ro /b|--overlay-src low --tmp-overlay DEST|--overlay-src low --overlay-src high --ro-overlay DEST"
)

func (g *generator) word(placeholder string) string {
	switch placeholder {
	case "DEST":
		return g.pick("/a|/b|/c|/d|/e|/f|/g|/h|/a/b|/a/sub|/b/a/c|c/d|/d/../e/f|/e/up/x|/f/sub/y/|/g/./h")
	case "SRC":
		return g.pick("dir|dir/sub|link|file|high")
	case "MODE":
		return g.pick("0700|0755|0750|0705|1777|0711|0500")
	case "ID":
		return g.pick("0|1|1000")
	case "CAP":
		return g.pick("CAP_CHOWN|CAP_NET_ADMIN|CAP_SYS_ADMIN|CAP_DAC_OVERRIDE")
	case "VAR":
		return g.pick("HOME|KEPT|NEW|PWD")
	case "FD":
		fd := g.freeFDs[0]
		g.freeFDs = g.freeFDs[1:]
		return fd
	}
	return placeholder
}

func (g *generator) options() string {
	g.freeFDs = []string{"3", "4", "6", "7", "8"}
	var templates []string
	for range g.IntN(6) {
		templates = append(templates, g.pick(namespaceTemplates))
	}
	for range 1 + g.IntN(len(g.freeFDs)) {
		templates = append(templates, g.pick(mountTemplates))
	}
	g.Shuffle(len(templates), func(i, j int) { templates[i], templates[j] = templates[j], templates[i] })
	args := strings.Fields(strings.Join(templates, " "))
	for i := range args {
		args[i] = g.word(args[i])
	}
	return strings.Join(args, " ")
}

func TestGeneratedCommandLines(t *testing.T) {
	both := newComparison(t)
	g := generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	ran := 0
	for range *lines {
		if probeRan(both.run(t, probed(g.options()))) {
			ran++
		}
	}
	t.Logf("%d of %d command lines reached the probe", ran, *lines)
	if ran < *lines/2 {
		t.Error("too few to compare sandboxes")
	}
}
