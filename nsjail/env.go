package nsjail

import (
	"os"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// DefaultEnv returns the environment that a command gets unless its Spec gives
// one: the caller's PATH and HOME, and its settings for user name, language,
// time zone and terminal.
func DefaultEnv() []string {
	env := []string{"PATH=" + callerPath(), "HOME=" + callerHome()}
	for _, entry := range os.Environ() {
		switch name, _, _ := strings.Cut(entry, "="); name {
		case "USER", "LOGNAME", "LANG", "LANGUAGE", "TZ", "TERM", "COLORTERM", "NO_COLOR":
			env = append(env, entry)
		default:
			if strings.HasPrefix(name, "LC_") && isLocaleCategory(name) {
				env = append(env, entry)
			}
		}
	}
	return env
}

// isLocaleCategory leaves out other LC_ names, which ssh users give to anything
// that they want forwarded.
func isLocaleCategory(name string) bool {
	switch strings.TrimPrefix(name, "LC_") {
	case "ALL", "ADDRESS", "COLLATE", "CTYPE", "IDENTIFICATION", "MEASUREMENT", "MESSAGES",
		"MONETARY", "NAME", "NUMERIC", "PAPER", "TELEPHONE", "TIME":
		return true
	}
	return false
}

func callerPath() string {
	if path := os.Getenv("PATH"); path != "" {
		return path
	}
	return defaultPath
}

func callerHome() string {
	if home := hostpath.Home(); home != "" && home != "/" {
		return home
	}
	return view.StandInHome
}
