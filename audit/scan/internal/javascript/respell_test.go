package javascript

import "testing"

// Nodes take their text from the original, by the offsets of the respelling.
func FuzzRespelledKeepsOffsets(f *testing.F) {
	for _, seed := range []string{"a<b>`c`>`", "*/\n <A,", "export { a as null }; let b: import('c').D[]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if got := Respelled(source); len(got) != len(source) {
			t.Errorf("%q became %q", source, got)
		}
	})
}
