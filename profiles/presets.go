package profiles

import (
	"path/filepath"
	"slices"
	"strings"
)

// A preset is what a family of programs needs in order to work.
type preset struct {
	// names are the programs, separated by spaces, without a version at the end.
	names string
	// parts are a program's own helpers, or their directories. They start
	// from the directory above the program's real bin.
	parts []string
	// runs are the other programs that it starts, which bring their own presets.
	runs string
	// runsBuilt lets it execute what is in its roots, its cache and /tmp.
	runsBuilt bool
	// runsAllowed lets it start the policy's other commands, with their presets.
	runsAllowed bool
	// needs is what it reads and where it caches.
	needs needs
}

// Needs name the grants in toolchains.go.
type needs uint8

const (
	needsCache needs = 1 << iota
	needsGit
	needsGo
	needsRust
	needsNode
	needsPython
	needsJava

	needsAll = 1<<iota - 1
)

const (
	compilers = "cc gcc c++ g++ cpp clang clang++ pkg-config"
	linkers   = "as ld ld.bfd ld.gold ld.lld ar ranlib nm objcopy objdump strip"
	// utilities are what recipes and package scripts take for granted. None of
	// them is a network client.
	utilities = "sh bash env test [ true false echo printf pwd cat cp mv rm ln mkdir rmdir touch chmod install ls " +
		"basename dirname readlink realpath mktemp head tail cut tr sort uniq wc tee expr seq sleep date uname id nproc " +
		"sed grep awk find xargs diff cmp which tar gzip"
	// shimUtilities are what pyenv and its kin need to pick a version.
	shimUtilities = "bash env basename dirname readlink realpath cat head cut tr sort uniq sed grep awk"
)

var presets = []preset{
	{
		// No shell, so that neither an alias nor a pager nor a hook can run.
		names: "git", parts: []string{"lib/git-core", "libexec/git-core"}, runs: "git-lfs",
		needs: needsGit,
	},
	{
		names: "go", parts: []string{"pkg/tool", "bin/gofmt"}, runs: "git " + compilers, runsBuilt: true,
		needs: needsGo | needsCache,
	},
	{
		names: "npm npx yarn pnpm", runs: "node npm npx git " + utilities, runsBuilt: true, runsAllowed: true,
		needs: needsNode | needsCache,
	},
	{
		names: "make gmake", runs: "go cargo npm python3 java git " + compilers + " " + utilities, runsBuilt: true, runsAllowed: true,
		needs: needsCache,
	},
	{
		names: "cargo", runs: "rustc rustdoc rustfmt cargo-fmt cargo-clippy clippy-driver " + compilers, runsBuilt: true,
		needs: needsRust | needsCache,
	},
	{names: "rustc rustdoc rustup", parts: []string{"lib/rustlib"}, runs: "cc", needs: needsRust},
	{names: "cc gcc c++ g++ cpp", parts: []string{"lib/gcc", "libexec/gcc"}, runs: linkers},
	{names: "clang clang++", runs: linkers},
	{names: "java javac jar", parts: []string{"lib/jspawnhelper"}, runsAllowed: true, needs: needsJava},
	{names: "python pip uv uvx", runsAllowed: true, needs: needsPython | needsCache},
	{names: "sh bash dash zsh env", runsAllowed: true},
}

// presetFor returns the preset of a program, or nil.
func presetFor(program string) *preset {
	name := strings.TrimRight(filepath.Base(program), "0123456789.-")
	i := slices.IndexFunc(presets, func(p preset) bool { return name != "" && strings.Contains(" "+p.names+" ", " "+name+" ") })
	if i < 0 {
		return nil
	}
	return &presets[i]
}
