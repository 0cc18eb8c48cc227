package denials

import (
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/nsjail/internal/view"
)

func TestSubjects(t *testing.T) {
	for line, want := range map[string]string{
		"/bin/sh: 1: cannot create out: Read-only file system":               "out",
		"bash: line 1: /a b/c: No such file or directory":                    "/a b/c",
		"ls: can't open ‘../x y’: No such file or directory":                 "../x y",
		"\x1b[31mopen /etc/app.toml: no such file or directory\x1b[0m":       "/etc/app.toml",
		"Error: spawn rm EACCES":                                             "rm",
		"java.io.FileNotFoundException: /srv/x (No such file or directory)":  "/srv/x",
		"a.c:1:10: fatal error: /srv/include/b.h: No such file or directory": "/srv/include/b.h",
	} {
		if got := readMessages(line)[0].subjects(); !slices.Contains(got, want) || slices.Contains(got, "/bin/sh") {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}

func FuzzGuess(f *testing.F) {
	dir := f.TempDir()
	v, err := view.Resolve(&view.Request{Cwd: dir, Home: dir + "/home"}, func() bool { return false })
	if err != nil {
		f.Fatal(err)
	}
	f.Add("cat: ../x: No such file or directory\ndial tcp: lookup a.invalid on [::1]:53: refused\x1b[", "http://a.invalid/")
	f.Add("touch: cannot touch '/usr/$(x)': Read-only file system", "--file=/")
	f.Fuzz(func(t *testing.T, output, arg string) {
		found := Guess(Facts{Output: output, Args: []string{"x", arg}, View: v, Namespaces: true})
		if len(found) > maxDenials || slices.ContainsFunc(found, func(d Denial) bool { return d.Target == "" || strings.TrimSpace(d.Reason) == "" }) {
			t.Errorf("%+v", found)
		}
	})
}

func TestATranscriptKeepsEarlyRefusalsWithinItsBounds(t *testing.T) {
	const refusal = "touch: cannot touch 'x': Read-only file system\n"
	for _, size := range []int{1, 7, 64 << 10} {
		var transcript Transcript
		output := strings.Repeat("noise\n", 5000) + refusal + strings.Repeat("x", 50_000) + "\n" + strings.Repeat("y: Permission denied\n", 5000) + "the end"
		for piece := range slices.Chunk([]byte(output), size) {
			transcript.Add(piece)
		}
		if kept := transcript.String(); !strings.HasPrefix(kept, refusal) || !strings.HasSuffix(kept, "the end") || len(kept) > 2*(tailSize+maxRefusals) {
			t.Errorf("in pieces of %d: %d bytes, %.80q", size, len(kept), kept)
		}
	}
}
