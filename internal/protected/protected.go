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
	case ".mcp.json", ".claude", ".codex", ".cursor", ".gemini", ".windsurf", // agents
		".spawnguard.json",                                                // a team's grants
		".vscode", ".idea", ".zed", ".devcontainer", ".exrc", ".nvim.lua", // editors
		".husky", ".githooks", ".gitconfig", ".pre-commit-config.yaml", // git
		".envrc", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".profile", // shells
		".zshrc", ".zshenv", ".zprofile", ".zlogin", ".ssh":
		return true
	}
	return false
}

// InConfig reports whether an entry of a .config directory is protected.
func InConfig(name string) bool {
	switch name {
	case "autostart", "direnv", "environment.d", "fish", "git", "spawnguard", "systemd":
		return true
	}
	return false
}

// InGitDir reports whether an entry of a git directory is protected.
func InGitDir(name string) bool {
	return name == "hooks" || name == "config" || slices.Contains(GitRedirects(), name)
}

// GitRedirects are the entries of a git directory that, by merely existing,
// make git take its configuration and hooks from somewhere else.
func GitRedirects() []string { return []string{"commondir", "config.worktree"} }

// Within reports whether a slash-separated path, relative to a writable
// directory, is a protected path or lies below one. It goes by names alone, so
// it counts ".git" itself, which as a file or link redirects git.
func Within(relativePath string) bool {
	parts := strings.Split(relativePath, "/")
	for i, part := range parts {
		rest := parts[i+1:]
		switch {
		case Name(part),
			part == ".config" && len(rest) > 0 && InConfig(rest[0]),
			part == ".git" && (len(rest) == 0 || withinGitDir(rest)):
			return true
		}
	}
	return false
}

func withinGitDir(parts []string) bool {
	switch parts[0] {
	case "modules", "worktrees":
		// A submodule's name may hold slashes, so its git directory is at any depth.
		for _, part := range parts[min(2, len(parts)):] {
			if part == "refs" || part == "logs" {
				return false
			}
			if InGitDir(part) {
				return true
			}
		}
	}
	return InGitDir(parts[0])
}
