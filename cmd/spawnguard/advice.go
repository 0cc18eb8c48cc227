package main

import (
	"strings"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/nsjail"
)

func advise(want nsjail.Want) string {
	value := want.Value
	if strings.ContainsAny(value, " '$") {
		value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
	}
	allow := func(flag, key string) string {
		return "allow it with " + flag + " " + value + ` (policy key "` + key + `")`
	}
	return map[denial.Access]string{
		denial.Read: allow("--ro", "readOnly"), denial.Write: allow("--rw", "writable"), denial.Socket: allow("--socket", "sockets"),
		denial.Execute: allow("--allow-exec", "mayRun"), denial.Host: allow("--allow-host", "allowedHosts"), denial.User: allow("--user", "user"),
		denial.Share:  "use --ro " + value + " or --rw " + value,
		denial.Unhide: "take it out of --hide", denial.HostNetwork: "use --net host", denial.Filter: "give a filter of your own with --seccomp-profile FILE",
		denial.Unstaged: "run without --stage", denial.Fallback: "--require landlock,seccomp accepts this silently",
		denial.Time: "raise --timeout", denial.Output: "choose a wider --profile", denial.Descriptors: "raise --fds", denial.Memory: "raise --memory", denial.Processes: "raise --pids",
	}[want.Access]
}
