package terminal

import (
	"strings"
	"testing"
)

// resetAfter returns what Reset writes after the pieces of output.
func resetAfter(pieces ...string) string {
	var shown strings.Builder
	screen := Screen{To: &shown}
	for _, piece := range pieces {
		_, _ = screen.Write([]byte(piece))
	}
	screen.Reset()
	return strings.TrimPrefix(shown.String(), strings.Join(pieces, ""))
}

func TestResetTakesBackWhatIsStillSet(t *testing.T) {
	for output, want := range map[string]string{
		"plain\r\n": "",
		"^[31mred^[0m ^[?25l^[?25h ^]0;title\a^[2J^[?1049$p^[?u": "",
		"^[?1049h^[?1h^=^[?25l":                                  "^[?25h^>^[?1l^[?1049l",
		"^[?1000;1006h^[?1000l":                                  "^[?1006l",
		"^[1;24r^[7m^(0":                                         "^(B^[m^7^[r^8",
		"^[>1u^[>3u^[>1u^[<u^[>4;2m":                             "^[>4m^[<2u",
		"^[>1u^[<9u^[>4;2m^[>4;m":                                "",
		"^[4h^[5 q":                                              "^[0 q^[4l",
		"^[?2004h^]52;c;never ending":                            "\x18^[?2004l",
		"^Pimage^\\^[3":                                          "\x18",
	} {
		output, want = strings.ReplaceAll(output, "^", "\x1b"), strings.ReplaceAll(want, "^", "\x1b")
		if whole, bytewise := resetAfter(output), resetAfter(strings.Split(output, "")...); whole != want || bytewise != want {
			t.Errorf("%q: got %q, and byte by byte %q, want %q", output, whole, bytewise, want)
		}
	}
}

func FuzzResetLeavesNothingSet(f *testing.F) {
	f.Add("\x1b[?1049;25h\x1b[>1u\x1b[1m\x1b(0\x1b[2;3r\x1b]0;")
	f.Fuzz(func(t *testing.T, output string) {
		reset := resetAfter(output)
		// Shifting in needs no character set of its own.
		if again := strings.Trim(resetAfter(output, reset), "\x0f"); again != "" || len(reset) > 512 {
			t.Errorf("%q, then %q, then %q", output, reset, again)
		}
	})
}
