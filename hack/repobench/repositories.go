package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// generate makes a repository with one commit, unless it is there.
func generate(dir string, fill func(dir string) error) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := os.MkdirAll(partial, 0o755); err != nil {
		return err
	}
	if err := git(partial, "init", "-q"); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return err
	}
	for _, args := range [][]string{{"add", "-A"}, {"commit", "-qm", "all"}} {
		if err := git(partial, args...); err != nil {
			return err
		}
	}
	return os.Rename(partial, dir)
}

// tree spreads empty files over directories that have up to 18 in each other.
func tree(files, perDirectory int) func(string) error {
	return func(top string) error {
		const fanOut = 18
		dirs := []string{top}
		for i := range files {
			if i%perDirectory == 0 {
				n := len(dirs) - 1
				dirs = append(dirs, fmt.Sprintf("%s/dir%d", dirs[n/fanOut], n%fanOut))
				if err := os.Mkdir(dirs[n+1], 0o755); err != nil {
					return err
				}
			}
			if err := os.WriteFile(fmt.Sprintf("%s/file%d.txt", dirs[len(dirs)-1], i), nil, 0o644); err != nil {
				return err
			}
		}
		return nil
	}
}

// submodules lays out checked-out submodules as "git submodule add" does, which
// itself slows with each one.
func submodules(count int) func(string) error {
	return func(top string) error {
		origin := filepath.Join(filepath.Dir(top), "small")
		if err := os.MkdirAll(top+"/.git/modules/libs", 0o755); err != nil {
			return err
		}
		var list strings.Builder
		for i := range count {
			name := fmt.Sprint("libs/lib", i)
			if err := git(top, "clone", "-q", "--separate-git-dir", ".git/modules/"+name, origin, name); err != nil {
				return err
			}
			if err := git(top, "-C", name, "config", "core.worktree", "../../../../"+name); err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(top, name, ".git"), []byte("gitdir: ../../.git/modules/"+name+"\n"), 0o644); err != nil {
				return err
			}
			fmt.Fprintf(&list, "[submodule %q]\n\tpath = %[1]s\n\turl = %s\n", name, origin)
		}
		if err := os.WriteFile(top+"/.gitmodules", []byte(list.String()), 0o644); err != nil {
			return err
		}
		if err := git(top, "add", "-A"); err != nil {
			return err
		}
		return git(top, "submodule", "-q", "init")
	}
}

func git(dir string, args ...string) error {
	cmd := exec.Command("git", append([]string{"-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, out)
	}
	return nil
}
