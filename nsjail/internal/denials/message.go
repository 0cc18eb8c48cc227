package denials

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A message is one line of a command's output.
type message struct {
	text  string
	lower string // byte for byte as long as text
}

func readMessages(output string) []message {
	var messages []message
	var effect string
	for line := range strings.FieldsFuncSeq(withoutColours(output), func(r rune) bool { return r == '\n' || r == '\r' }) {
		// Programs in Rust give the path on one line, and the reason below it.
		if line == "Caused by:" && len(messages) > 0 {
			effect = messages[len(messages)-1].text
			continue
		}
		if effect != "" && !strings.Contains(line, "/") && !strings.Contains(effect, "://") {
			line = effect[max(0, len(effect)-unix.PathMax):] + ":" + line
		}
		if effect = ""; strings.TrimSpace(line) == "" {
			continue
		}
		lower := []byte(line)
		for i, b := range lower {
			if 'A' <= b && b <= 'Z' {
				lower[i] += 'a' - 'A'
			}
		}
		messages = append(messages, message{line, string(lower)})
	}
	return messages
}

func withoutColours(text string) string {
	parts := strings.Split(text, "\x1b[")
	for i := 1; i < len(parts); i++ {
		rest := strings.TrimLeft(parts[i], "0123456789;?")
		parts[i] = rest[min(1, len(rest)):]
	}
	return strings.Join(parts, "")
}

// says finds phrases that start a word: there is no ENOTFOUND in FileNotFoundError.
func (m message) says(phrases ...string) bool {
	isLetter := func(b byte) bool { return 'a' <= b && b <= 'z' }
	for _, phrase := range phrases {
		for before, rest, found := strings.Cut(m.lower, phrase); found; before, rest, found = strings.Cut(rest, phrase) {
			if before == "" || !isLetter(before[len(before)-1]) || !isLetter(phrase[0]) {
				return true
			}
		}
	}
	return false
}

func (m message) soundsLikeFailure() bool {
	return m.says("error", "fatal", "fail", "cannot", "can't", "could not", "couldn't", "unable", "no such", "not ", "missing", "invalid")
}

// hasWord finds words that stand alone, not as part of a name or a path.
func (m message) hasWord(words ...string) string {
	for word := range strings.FieldsFuncSeq(m.lower, func(r rune) bool { return !isWordRune(r) && r != '/' && r != '.' }) {
		if slices.Contains(words, word) {
			return word
		}
	}
	return ""
}

func isWordRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-'
}

// maxSubjects bounds the look-ups on the host that one line can cause.
const maxSubjects = 8

// subjects returns what a complaint may be about, likeliest first. Programs
// write either `...'NAME'...` or `program: doing NAME: reason`.
func (m message) subjects() []string {
	subjects := quoted(m.text)
	if len(subjects) == 0 || !strings.Contains(strings.Join(subjects, ""), "/") && strings.Contains(m.text, " /") {
		subjects = append(subjects, m.unquoted()...)
	}
	for i, subject := range subjects {
		subjects[i] = withoutScheme(subject)
	}
	subjects = slices.DeleteFunc(subjects, func(subject string) bool { return subject == "" })
	return subjects[:min(len(subjects), maxSubjects)]
}

func withoutScheme(name string) string {
	for _, scheme := range [...]string{"file://", "unix://", "unix:"} {
		name = strings.TrimPrefix(name, scheme)
	}
	return name
}

func (m message) unquoted() (subjects []string) {
	clauses := strings.Split(m.text, ": ")
	if len(clauses) > 2 {
		clauses = clauses[1:] // the program that complains
	}
	for i, clause := range slices.Backward(clauses) {
		words := strings.Fields(clause)
		if start := strings.Index(" "+clause, " /"); start >= 0 && !strings.Contains(clause[start:], " /") {
			subjects = append(subjects, clause[start:]) // it may hold spaces
		}
		for j, word := range words {
			beforeReason := i == len(clauses)-2 && j == len(words)-1
			if beforeReason || strings.Contains(word, "/") || (j > 0 && words[j-1] == "spawn") {
				subjects = append(subjects, strings.TrimRight(strings.Trim(word, "()[]<>,;:"), "."))
			}
		}
	}
	return subjects
}

func quoted(text string) (found []string) {
	text = strings.NewReplacer("‘", "'", "’", "'", "`", "'").Replace(text)
	for i := 0; i < len(text); i++ {
		// The apostrophe of "can't" opens nothing.
		if (text[i] != '\'' && text[i] != '"') || (i > 0 && isWordRune(rune(text[i-1]))) {
			continue
		}
		if length := strings.IndexByte(text[i+1:], text[i]); length > 0 {
			found = append(found, text[i+1:i+1+length])
			i += length + 1
		}
	}
	return found
}
