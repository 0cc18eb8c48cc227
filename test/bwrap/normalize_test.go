package bwrap_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	longNumber = regexp.MustCompile(`\b[1-9]\d{3,}\b|(?:pid": )\d+`)
	namespace  = regexp.MustCompile(`^(\w+):\[\d+]$`)
	// Each program has its own names for what it keeps out of sight.
	hiddenName = regexp.MustCompile(`/(bindfile\w+|scratch\d+|tmp-overlay-\w+-\d+|proc/self/fd/\d+)`)
	peerGroup  = regexp.MustCompile(`:\d+`)
)

// normalize removes from a line of the probe's what differs between any two runs.
func normalize(line string) string {
	if match := namespace.FindStringSubmatch(line); match != nil {
		if must(os.Readlink("/proc/self/ns/"+match[1])) == line {
			return match[1] + " namespace is the caller's"
		}
		return match[1] + " namespace is new"
	}
	if !strings.HasPrefix(line, "mount ") {
		return line
	}
	fields := slices.Delete(strings.Fields(line), 1, 4) // mount, parent and device numbers
	return peerGroup.ReplaceAllString(hiddenName.ReplaceAllString(strings.Join(fields, " "), "/HIDDEN"), "")
}
