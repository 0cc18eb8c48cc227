package wrap

import (
	"strings"

	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// quote writes a string that means the same in JSON and in TOML.
func quote(word string) string { return strings.ReplaceAll(jsonc.Quote(word), "\x7f", `\u007f`) }

func (d *document) written(value *node) string { return d.text[value.start:value.end] }

// prefix puts the words before the server's command, in the layout that its
// arguments have. [document.unprefix] gives back the same bytes.
func (d *document) prefix(s *server, words []string) {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	command, args := s.commandNode, s.argsNode
	if command != nil {
		d.replace(command.start, command.end, quoted[0])
		quoted = append(quoted[1:], d.written(command))
	}
	switch inline := strings.Join(quoted, ", "); {
	case args == nil:
		at, opening := d.placeForArgs(command)
		d.replace(at, at, opening+"["+inline+"]")
	case args.kind == null:
		d.replace(args.start, args.end, "["+inline+"]")
	case len(args.children) == 0:
		// The space tells unprefix that the list was there before.
		d.replace(args.start+1, args.start+1, inline+" ")
	default:
		first := args.children[0].start
		separator := "," + d.gapBefore(first)
		d.replace(first, first, strings.Join(quoted, separator)+separator)
	}
}

// unprefix takes away the first count words of the server's command line, and
// leaves any comments among them.
func (d *document) unprefix(s *server, count int) {
	command, args := s.commandNode, s.argsNode
	if command != nil {
		d.replace(command.start, command.end, d.written(args.children[count-1]))
	}
	words := args.children[:count]
	start, end := words[0].start, words[count-1].end
	var comments string
	for i, word := range words[:count-1] {
		comments += d.commentsIn(word.end, words[i+1].start)
	}
	if count < len(args.children) {
		next := args.children[count].start
		d.replace(start, next, comments+d.commentsIn(end, next))
		return
	}
	at, opening := d.placeForArgs(command)
	switch next := d.skipBlank(end); {
	case d.text[end] == ']' && comments+d.commentsIn(args.start+1, start) == "" && at <= args.start && d.text[at:args.start] == opening && !s.needsArgs:
		d.replace(at, end+1, "")
	case d.text[next] == ',':
		d.replace(start, next+1, comments+d.commentsIn(end, next))
	case d.text[end] == ' ':
		d.replace(start, end+1, comments)
	default:
		d.replace(start, end, comments)
	}
}

// commentsIn returns what lies between two elements of a list, less the comma and
// the space before the first comment.
func (d *document) commentsIn(start, end int) string {
	between := d.text[start:end]
	if comma := d.skipBlank(start); comma < end {
		between = d.text[start:comma] + d.text[comma+1:end]
	}
	return strings.TrimLeft(between, " \t\r\n")
}

// placeForArgs says where a list of arguments goes in an entry that has none, and
// what comes before its bracket.
func (d *document) placeForArgs(command *node) (at int, opening string) {
	gap := d.gapBefore(command.keyStart)
	if !d.toml {
		return command.end, "," + gap + `"args": `
	}
	key := d.text[command.keyStart:command.nameStart] + "args = "
	if !command.ownLine {
		return command.end, "," + gap + key
	}
	if gap == " " { // on the file's first line
		gap = "\n"
	}
	rest, _, _ := strings.Cut(d.text[command.end:], "\n")
	return command.end + len(strings.TrimSuffix(rest, "\r")), gap + key
}

// gapBefore returns the line break and indentation before offset, or else a space.
func (d *document) gapBefore(offset int) string {
	line := strings.TrimRight(d.text[:offset], " \t")
	for _, lineBreak := range []string{"\r\n", "\n"} {
		if strings.HasSuffix(line, lineBreak) {
			return d.text[len(line)-len(lineBreak) : offset]
		}
	}
	return " "
}
