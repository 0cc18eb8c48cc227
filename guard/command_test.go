package guard

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestParseCommands(t *testing.T) {
	for text, want := range map[string]string{
		"a x|y ;z &":                      `{ a [x|y ;z &] []}`,
		"a | b && c || d ; e ;":           `{ a [] []}{| b [] []}{&& c [] []}{|| d [] []}{; e [] []}`,
		"< in a > out x 2>&1 >> o 2> e y": `{ a [x y] [< in > out 2>&1 >> o 2> e]}`,
		"find -exec a {} ; ; b":           `{ find [-exec a {} ;] []}{; b [] []}`,
		"find -exec a {} + ; b":           `{ find [-exec a {} +] []}{; b [] []}`,
		"a -exec ; b":                     `{ a [-exec] []}{; b [] []}`,
	} {
		var got strings.Builder
		for _, c := range line(t, text).Commands {
			fmt.Fprintf(&got, "{%s %s %v %v}", c.Join, c.Program, c.Args, c.redirectWords())
		}
		if got.String() != want {
			t.Errorf("%s: got %s, want %s", text, &got, want)
		}
	}
	for _, text := range []string{"", ";", "| a", "a |", "a && || b", "a >", "a > | b", "a > > f", "> f", "a ; > f"} {
		if commands, err := ParseCommands(strings.Fields(text)); err == nil {
			t.Errorf("%q parsed as %v", text, commands)
		}
	}
}

// No word is lost or invented: commands written out again parse to themselves.
func FuzzParseCommands(f *testing.F) {
	for _, seed := range []string{"a,|,b,>,f,2>&1,;", "find,-exec,a,{},;,&&,b,", "<,f,a,2>>,g"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		words := strings.Split(text, ",")
		commands, err := ParseCommands(words)
		if err != nil {
			return
		}
		var again []string
		for _, c := range commands {
			if c.Join != "" {
				again = append(again, string(c.Join))
			}
			again = append(append(again, c.Program), c.words()...)
		}
		if len(again) != len(words) && (len(again) != len(words)-1 || words[len(words)-1] != ";") {
			t.Fatalf("%q became %q", words, again)
		}
		if reparsed, err := ParseCommands(again); err != nil || !reflect.DeepEqual(reparsed, commands) {
			t.Fatalf("%q: %v, then %v (%v)", words, commands, reparsed, err)
		}
	})
}
