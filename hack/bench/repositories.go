package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// repositories times a launch in large ones beside a launch in one of one file.
func (b *bench) repositories() (results []result) {
	small := b.temp + "/small"
	commitAll(small, tree(1, 1))
	for i, row := range []struct {
		what   string
		fill   func(dir string)
		staged bool
		target string
	}{
		{"50,000 files in 5,000 directories", tree(50_000, 10), false, "≤ 1.5×"},
		{"500,000 files in 50,000 directories", tree(500_000, 10), false, "≤ 2×"},
		{"200,000 files in one directory", tree(200_000, 200_000), false, "≤ 2×"},
		{"500 submodules", submodules(500, small), false, "≤ 2×"},
		{"a new stage, 100,000 files", tree(100_000, 10), true, ""},
	} {
		large := fmt.Sprint(b.temp, "/large", i)
		commitAll(large, row.fill)
		unix.Sync() // or writing it back would slow the launches
		stages := 0
		measure := func(what, target string, command ...string) {
			launchIn := func(dir string) func() {
				return func() {
					cmd := exec.Command(b.bin+"/spawnguard", "run")
					if stages++; row.staged {
						cmd.Args = append(cmd.Args, "--stage", fmt.Sprint(b.temp, "/stage", stages))
					}
					cmd.Dir, cmd.Args = dir, append(cmd.Args, command...)
					check(cmd.Run())
				}
			}
			s := interleave(*rounds/5+1, settle, launchIn(large), launchIn(small))
			results = append(results, result{what, "one file", s[0].median(), s[1].median(), "ms", target})
		}
		if measure(row.what, row.target, trivial); !row.staged {
			measure("the same, making and deleting a file", "", "sh", "-c", "mkdir -p dir0; : >dir0/f; rm dir0/f")
			measure("the same, changing a branch", "", "sh", "-c", "git branch -q b 2>/dev/null || git update-ref -d refs/heads/b")
		}
	}
	return results
}

// commitAll makes a repository with one commit.
func commitAll(dir string, fill func(dir string)) {
	check(os.MkdirAll(dir, 0o755))
	git(dir, "init", "-q")
	fill(dir)
	git(dir, "add", "-A")
	git(dir, "commit", "-qm", "Start")
}

// tree spreads empty files over directories that have up to 18 in each other.
func tree(files, perDirectory int) func(string) {
	return func(top string) {
		const fanOut = 18
		dirs := []string{top}
		for i := range files {
			if i%perDirectory == 0 {
				n := len(dirs) - 1
				dirs = append(dirs, fmt.Sprintf("%s/dir%d", dirs[n/fanOut], n%fanOut))
				check(os.Mkdir(dirs[n+1], 0o755))
			}
			check(os.WriteFile(fmt.Sprintf("%s/file%d.txt", dirs[len(dirs)-1], i), nil, 0o644))
		}
	}
}

// submodules lays out checked-out submodules as "git submodule add" does, which
// itself slows with each one.
func submodules(count int, origin string) func(string) {
	return func(top string) {
		check(os.MkdirAll(top+"/.git/modules/libs", 0o755))
		var list strings.Builder
		for i := range count {
			name := fmt.Sprint("libs/lib", i)
			git(top, "clone", "-q", "--separate-git-dir", ".git/modules/"+name, origin, name)
			git(top, "-C", name, "config", "core.worktree", "../../../../"+name)
			check(os.WriteFile(filepath.Join(top, name, ".git"), []byte("gitdir: ../../.git/modules/"+name+"\n"), 0o644))
			fmt.Fprintf(&list, "[submodule %q]\n\tpath = %[1]s\n\turl = %s\n", name, origin)
		}
		check(os.WriteFile(top+"/.gitmodules", []byte(list.String()), 0o644))
		git(top, "add", "-A")
		git(top, "submodule", "-q", "init")
	}
}

func git(dir string, args ...string) {
	cmd := exec.Command("git", append([]string{"-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if out, err := cmd.CombinedOutput(); err != nil {
		log.Panicf("%v: %v\n%s", cmd, err, out)
	}
}
