// Package gitdata reads git's configuration, index and objects, without running
// anything that a repository can configure.
package gitdata

import (
	"slices"
	"strings"
)

// A Setting is one variable of a configuration. Its section and name are in
// lower case.
type Setting struct{ Section, Subsection, Name, Value string }

// Key returns the setting's full name.
func (s Setting) Key() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Name
	}
	return s.Section + "." + s.Subsection + "." + s.Name
}

// String writes the setting with its own section header.
func (s Setting) String() string {
	header := s.Section
	if s.Subsection != "" {
		header += " " + Quote(s.Subsection)
	}
	return "[" + header + "]\n\t" + s.Name + " = " + Quote(s.Value) + "\n"
}

var quoting = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// Quote returns text as a value in a configuration.
func Quote(text string) string { return `"` + quoting.Replace(text) + `"` }

// ParseConfig reads the syntax of git-config(1), up to the first fault. Unless
// whole is true, git may read more in the text than was returned.
func ParseConfig(text string) (settings []Setting, whole bool) {
	whole = scanConfig(text, func(s Setting, _, _ int) { settings = append(settings, s) })
	return settings, whole
}

// scanConfig calls found with each setting and the bytes that it takes up.
func scanConfig(all string, found func(s Setting, start, end int)) bool {
	var current Setting
	for text, ok := strings.TrimPrefix(all, "\ufeff"), true; ok; {
		text = strings.TrimLeft(text, " \t\r\n")
		switch start := len(all) - len(text); {
		case text == "":
			return !strings.Contains(all, "\x00") // at which git cuts a key or a value short
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current.Section, text = cutName(text[1:])
			quoted := strings.HasPrefix(text, `"`)
			current.Subsection, text, ok = cutSubsection(text)
			if section, inner, dotted := strings.Cut(current.Section, "."); dotted { // the old form, [section.subsection]
				if ok = ok && inner != "" && !strings.HasSuffix(inner, "."); quoted {
					inner += "." + current.Subsection
				}
				current.Section, current.Subsection = section, inner
			}
		default:
			current.Name, text = cutName(text)
			current.Value, text, ok = cutValue(text)
			if ok = ok && current.Name != "" && !strings.Contains(current.Name, "."); ok {
				found(current, start, len(all)-len(text))
			}
		}
	}
	return false
}

// MergeConfig returns ours with the changes that turn base into theirs. A key
// that is taken gets all of its values from theirs; take is told the settings
// that it loses and gains. The rest of the text stays as it is.
func MergeConfig(ours string, base, theirs []Setting, take func(removed, added []Setting) bool) string {
	before, after := byKey(base), byKey(theirs)
	taken := map[string]bool{}
	for _, s := range slices.Concat(base, theirs) {
		key := s.Key()
		if _, judged := taken[key]; !judged {
			taken[key] = !slices.Equal(before[key], after[key]) && take(before[key], after[key])
		}
	}
	var out strings.Builder
	done := 0
	scanConfig(ours, func(s Setting, start, end int) {
		if taken[s.Key()] {
			kept := strings.TrimRight(ours[done:start], " \t")
			out.WriteString(kept)
			if done = end; strings.HasPrefix(ours[end:], "\n") && (kept == "" || strings.HasSuffix(kept, "\n")) {
				done++
			}
		}
	})
	out.WriteString(ours[done:])
	for _, s := range theirs {
		if taken[s.Key()] {
			if text := out.String(); strings.HasSuffix(strings.TrimRight(text, "\r\n"), `\`) {
				out.WriteString("\n\n") // or the header would continue that line
			} else if text != "" && !strings.HasSuffix(text, "\n") {
				out.WriteString("\n")
			}
			out.WriteString(s.String())
		}
	}
	return out.String()
}

func byKey(settings []Setting) map[string][]Setting {
	grouped := map[string][]Setting{}
	for _, s := range settings {
		grouped[s.Key()] = append(grouped[s.Key()], s)
	}
	return grouped
}

func cutName(text string) (name, rest string) {
	end := 0
	for ; end < len(text); end++ {
		if c := text[end]; c != '-' && c != '.' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			break
		}
	}
	return strings.ToLower(text[:end]), strings.TrimLeft(text[end:], " \t")
}

// cutSubsection reads the rest of a header, with its closing bracket.
func cutSubsection(text string) (subsection, rest string, ok bool) {
	if !strings.HasPrefix(text, `"`) {
		rest, ok = strings.CutPrefix(text, "]")
		return "", rest, ok
	}
	var out []byte
	for i := 1; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == '"' {
			rest, ok = strings.CutPrefix(text[i+1:], "]")
			return string(out), rest, ok
		}
		if text[i] == '\\' && i+1 < len(text) && text[i+1] != '\n' {
			i++
		}
		out = append(out, text[i])
	}
	return "", "", false
}

// cutValue reads what follows a name, to the end of its line.
func cutValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, "=") {
		return "true", text, text == "" || strings.ContainsAny(text[:1], "\n#;") || strings.HasPrefix(text, "\r\n")
	}
	if line, _, _ := strings.Cut(text[1:], "\n"); !strings.ContainsAny(line, "\"\\#;\r") {
		return strings.Trim(line, " \t"), text[1+len(line):], true // as most are
	}
	var out []byte
	kept, quoted := 0, false // kept leaves out the blanks at the end
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c != '\\':
			out = append(out, c)
		case i+1 < len(text):
			if i++; strings.HasPrefix(text[i:], "\r\n") {
				i++
			}
			if escape := strings.IndexByte(`ntb"\`, text[i]); escape >= 0 {
				out = append(out, "\n\t\b\"\\"[escape])
			} else if text[i] != '\n' {
				return "", "", false
			}
		}
		kept = len(out)
	}
	return string(out[:kept]), "", !quoted
}
