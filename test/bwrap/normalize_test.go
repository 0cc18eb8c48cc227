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
	hiddenName    = regexp.MustCompile(`/(bindfile\w+|scratch\d+|tmp-overlay-\w+-\d+|proc/self/fd/\d+)`)
	shortRead     = regexp.MustCompile(`(<3>)?bwrap: Unexpected short read from pid socket\n`)
	overlayTarget = regexp.MustCompile(`overlay mount on \S+`)
	peerGroup     = regexp.MustCompile(`:\d+`)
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

// normalizeComplaint keeps of a usage message its first line, since each program
// describes the options in its own words.
func normalizeComplaint(stderr, program string) string {
	if before, usage, found := strings.Cut(stderr, "usage: "+program); found {
		first, _, _ := strings.Cut(usage, "\n")
		stderr = before + "usage: bwrap" + first
	}
	// Two slips of bubblewrap's: it forgets an overlay's target, and a second
	// process of its own complains of the first one's failure.
	stderr = overlayTarget.ReplaceAllString(stderr, "overlay mount on TARGET")
	stderr = shortRead.ReplaceAllString(stderr, "")
	return hiddenName.ReplaceAllString(stderr, "/HIDDEN")
}
