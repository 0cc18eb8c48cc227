package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/gitdata"
)

var lfsHooks = []string{"post-checkout", "post-commit", "post-merge", "pre-push"}

// makeRoomForLFS lets git-lfs install those of its hooks that are absent.
func (s *Survey) makeRoomForLFS(repo *repository, hooks string) {
	guard := s.guarded[hooks]
	if guard == nil || !guard.IsDir {
		return
	}
	isFilter := func(setting gitdata.Setting) bool { return setting.Subsection == "lfs" }
	isInstalled := func() bool {
		return slices.ContainsFunc(s.user, isFilter) || s.files.look("/usr/bin/git-lfs").exists() || s.files.look("/usr/local/bin/git-lfs").exists()
	}
	// The room takes an overlay, which is too slow to give every submodule on a chance.
	if !repo.lfs && (repo.isSubmodule || !isInstalled()) {
		return
	}
	if guard.Slots = slices.DeleteFunc(slices.Clone(lfsHooks), s.list(hooks, true).has); len(guard.Slots) > 0 {
		guard.Kind = Hooks
	}
}

// isLFSInstall reports a hook of git-lfs's that replaces nothing else.
func isLFSInstall(name string, base, next content) bool {
	return next.isRegular() && isLFSHook(path.Base(name), next.text) && (base.mode == 0 || isLFSHook(path.Base(name), base.text))
}

// isLFSHook recognises a hook that only calls git-lfs. The message for when that
// is not installed differs between releases, so any that cannot expand will do.
func isLFSHook(name, text string) bool {
	text, begins := strings.CutPrefix(text, "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")
	text, ends := strings.CutSuffix(text, "\"; exit 2; }\ngit lfs "+name+" \"$@\"\n")
	for _, opening := range []string{`echo >&2 "`, `printf >&2 "\n%s\n\n" "`} {
		if message, found := strings.CutPrefix(text, opening); found && begins && ends && slices.Contains(lfsHooks, name) {
			return !strings.ContainsAny(strings.ReplaceAll(message, `\n`, ""), "\"$`\\\n\x00")
		}
	}
	return false
}

// isLFSSetting recognises what "git lfs install", and then ordinary use, set.
func isLFSSetting(s gitdata.Setting) bool {
	if s.Section == "lfs" {
		return s.Name == "repositoryformatversion" || s.Name == "access" && (s.Value == "basic" || s.Value == "none") || s.Name == "locksverify"
	}
	switch value := strings.Replace(s.Value, " --skip", "", 1); s.Key() {
	case "filter.lfs.clean", "filter.lfs.smudge":
		return value == "git-lfs "+s.Name+" -- %f"
	case "filter.lfs.process":
		return value == "git-lfs filter-process"
	}
	return s.Key() == "filter.lfs.required"
}
