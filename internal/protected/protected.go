// Package protected names the files in a project that programs outside the
// sandbox later run or take commands from.
package protected

import (
	"slices"
	"strings"
)

// Name reports whether a directory entry of this name is protected, with all
// below it, wherever it is found.
func Name(name string) bool {
	switch name {
	case ".mcp.json", ".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf", ".opencode", // agents
		".spawnguard.json",                          // a team's grants
		".vscode", ".idea", ".zed", ".devcontainer", // editors
		".devcontainer.json", ".exrc", ".vimrc", ".gvimrc", ".lvimrc", ".vim", ".nvimrc", ".nvim.lua", ".lazy.lua", ".helix",
		".emacs", ".emacs.el", ".emacs.d", ".dir-locals.el", ".dir-locals-2.el",
		".husky", ".huskyrc", ".githooks", ".gitconfig", ".pre-commit-config.yaml", ".tigrc", // git
		".envrc", ".direnvrc", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".bash_completion", // shells
		".profile", ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".mkshrc", ".cshrc", ".tcshrc", ".login", ".logout", ".inputrc",
		".ssh", ".xinitrc", ".xprofile", ".xsession", ".xsessionrc", ".pam_environment", ".tmux.conf", ".screenrc", // sessions
		".gdbinit", ".lldbinit", ".ripgreprc": // tools
		return true
	}
	return false
}

// InConfig reports whether an entry of a .config directory is protected.
func InConfig(name string) bool {
	switch name {
	case "autostart", "direnv", "emacs", "environment.d", "fish", "git", "husky", "nvim", "spawnguard", "systemd", "tmux":
		return true
	}
	return false
}

// InGitDir reports whether an entry of a git directory is protected.
func InGitDir(name string) bool {
	return name == "hooks" || name == "config" || name == "commondir" || name == "config.worktree"
}

// HiddenList is the file in a git directory that names the hidden paths which are
// marked in its index while runs last.
const HiddenList = "spawnguard-hidden"

// Notable reports whether a file of this name, in some directory or other, bears
// on what is protected.
func Notable(name string) bool {
	switch name {
	case ".git", ".config", "HEAD", "index", "objects", "modules", "worktrees", "remotes", "branches", "rebase-merge", "rebase-apply", "sequencer", HiddenList:
		return true
	}
	return Name(name) || InConfig(name) || InGitDir(name)
}

// Top returns the start of a slash-separated path up to its first protected
// name, or "" if it has none. Git directories aside, it is what [Within] means.
func Top(path string) string {
	for end, previous := 0, ""; end < len(path); end++ {
		part, _, _ := strings.Cut(path[end:], "/")
		if end += len(part); Name(part) || previous == ".config" && InConfig(part) {
			return path[:end]
		}
		previous = part
	}
	return ""
}

// Within reports whether a slash-separated path, relative to a writable
// directory, is a protected path or lies below one. It goes by names alone, so
// it counts ".git" itself, which as a file or link redirects git.
func Within(relativePath string) bool {
	parts := strings.Split(relativePath, "/")
	for i, part := range parts {
		if rest := parts[i+1:]; part == ".git" && (len(rest) == 0 || withinGitDir(rest)) {
			return true
		}
	}
	return Top(relativePath) != ""
}

func withinGitDir(parts []string) bool {
	if parts[0] != "modules" && parts[0] != "worktrees" {
		return InGitDir(parts[0])
	}
	// A submodule's name may hold slashes, so its git directory is at any depth.
	parts = parts[min(2, len(parts)):]
	if bulk := slices.IndexFunc(parts, func(part string) bool { return part == "refs" || part == "logs" }); bulk >= 0 {
		parts = parts[:bulk]
	}
	return slices.ContainsFunc(parts, InGitDir)
}
