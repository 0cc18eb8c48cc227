package toolconfig

import "strings"

// A gitSetting is one variable of a git configuration. Its section and name are
// in lower case.
type gitSetting struct{ section, subsection, name, value string }

func (s gitSetting) key() string {
	if s.subsection == "" {
		return s.section + "." + s.name
	}
	return s.section + "." + s.subsection + "." + s.name
}

// String writes the setting with its own section header.
func (s gitSetting) String() string {
	header := s.section
	if s.subsection != "" {
		header += " " + QuoteGit(s.subsection)
	}
	return "[" + header + "]\n\t" + s.name + " = " + QuoteGit(s.value) + "\n"
}

// QuoteGit returns text as a value in a git configuration.
func QuoteGit(text string) string {
	text = strings.ReplaceAll(text, `\`, `\\`)
	text = strings.ReplaceAll(text, `"`, `\"`)
	return `"` + strings.ReplaceAll(text, "\n", `\n`) + `"`
}

// parseGit reads the syntax of git-config(1), up to the first fault.
func parseGit(text string) (settings []gitSetting) {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var current gitSetting
	for ok := true; ok; {
		text = strings.TrimLeft(text, " \t\r\n")
		switch {
		case text == "":
			return settings
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current.section, text = cutGitName(text[1:])
			current.subsection, text, ok = cutGitSubsection(text)
		default:
			current.name, text = cutGitName(text)
			current.value, text, ok = cutGitValue(text)
			if ok = ok && current.name != ""; ok {
				settings = append(settings, current)
			}
		}
	}
	return settings
}

func cutGitName(text string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r == '-' || r == '.' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
	})
	return strings.ToLower(text[:len(text)-len(rest)]), strings.TrimLeft(rest, " \t")
}

// cutGitSubsection reads the rest of a header, with its closing bracket.
func cutGitSubsection(text string) (subsection, rest string, ok bool) {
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

// cutGitValue reads what follows a name, to the end of its line.
func cutGitValue(text string) (value, rest string, ok bool) {
	if !strings.HasPrefix(text, "=") {
		return "true", text, text == "" || strings.ContainsAny(text[:1], "\n#;")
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
			i++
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
