package python

import "testing"

// Nodes take their text from the original, by the offsets of the respelling.
func FuzzRespelledKeepsOffsets(f *testing.F) {
	for _, seed := range []string{"def f[T = int](\n# (\n'\\", "x = *[1], '''"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if got := Respelled(source); len(got) != len(source) {
			t.Errorf("%q became %q", source, got)
		}
	})
}
