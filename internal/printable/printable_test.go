package printable

import "testing"

func TestLine(t *testing.T) {
	for in, want := range map[string]string{
		`plain "é" \ 世界`: `plain "é" \ 世界`,
		"a\nb\x1b[2J":    `a\nb\x1b[2J`,
		"\u202egpj.exe":  `\u202egpj.exe`,
		"bad\xffbyte":    `bad\xffbyte`,
	} {
		if got := Line(in); got != want {
			t.Errorf("Line(%q) = %q, want %q", in, got, want)
		}
	}
}
