package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A word is an expression in a command line, and the state that it was met in.
type word struct {
	node *ir.Node
	state
	before *word // the word that it follows
	many   bool  // it stands for any number of words
	paired bool  // it was added to the line together with just the word before

	spelled bool // texts is known
	texts   []string
}

// wordsOf lists the items of an argument list that follows a word. Where it may be
// one of several lists, they are listed one after the other.
func (t *tracer) wordsOf(list *ir.Node, s state, after *word) (words []*word) {
	ends := map[visit]*word{} // each list's last word
	push := func(w word) *word {
		words = append(words, &w)
		return &w
	}
	var add func(list *ir.Node, s state, after *word) *word
	add = func(list *ir.Node, s state, after *word) *word {
		last := after
		for _, o := range t.trace(items, list, s) {
			key := visit{node: o.node, path: o.path, frame: o.frame, site: o.blame.site}
			if end, listed := ends[key]; listed { // as args = append(args, …) leads back to itself
				last = end
				continue
			}
			if o.is(ir.Scalar) {
				continue
			} else if !o.node.Is(ir.Appended) {
				last = after
			}
			ends[key] = last
			switch {
			case t.steps < 0 || o.kind != made:
				last = push(word{node: o.node, state: o.state, before: last, many: true})
			case o.is(ir.List):
				for i, item := range o.node.Kids {
					if item.Op == ir.Spread {
						last = add(item, o.state, last)
					} else {
						last = push(word{node: item, state: o.state, before: last, paired: i == 1 && len(o.node.Kids) == 2 && o.node.Is(ir.Appended)})
					}
				}
			case o.is(ir.Concat) && o.node.In.File.Language == ir.Python && !o.node.Is(ir.Template) && o.node.Kids[0].Op != ir.String:
				for _, part := range o.node.Kids {
					last = add(part, o.state, last)
				}
			case o.is(ir.Concat), o.is(ir.String):
				last = push(word{node: o.node, state: o.state, before: last})
			}
			ends[key] = last
		}
		return last
	}
	if list != nil {
		add(list, s, after)
	}
	return words
}

// wordsIn splits a command that is one text. A value that does not start a word can
// be an option only if the text is cut at its spaces.
func (t *tracer) wordsIn(command *word, atSpaces bool) (words []*word) {
	for _, o := range t.trace(identity, unsplit(command.node), command.state) {
		var last *word
		atStart := true
		for _, part := range o.node.Kids {
			switch {
			case !o.is(ir.Concat), part.Op == ir.String && strings.Trim(part.Text, `"'`) == "":
			case part.Op == ir.String:
				for field := range strings.FieldsSeq(strings.NewReplacer(`"`, "", "'", "").Replace(part.Text)) {
					if last = (&word{node: literal(field, part), before: last}); lists("| || && ;", field) {
						last = nil
					}
				}
				atStart = strings.HasSuffix(strings.TrimRight(part.Text, `"'`), " ")
			case atStart:
				last, atStart = &word{node: part, state: o.state, before: last}, false
				words = append(words, last)
				fallthrough
			default:
				if o.quotes = spoiled; atSpaces && last != nil {
					words = append(words, &word{node: part, state: o.state, before: last, many: true})
				}
				o.quotes = 0
			}
		}
	}
	return words
}

func literal(text string, at *ir.Node) *ir.Node {
	n := node(ir.String, at)
	n.Text = text
	return n
}

// spellings returns the constants and the library values that a word may be.
func (t *tracer) spellings(w *word) []string {
	if w.many || w.spelled {
		return w.texts
	}
	w.spelled = true
	for _, o := range t.trace(identity, w.node, w.state) {
		switch {
		case o.is(ir.String):
			w.texts = append(w.texts, o.node.Text)
		case o.kind == library && o.node.Op == ir.Call && len(o.node.Args()) > 0: // os.Getenv("SHELL")
			w.texts = append(w.texts, "$"+o.node.Args()[0].Text)
			if fallback := argumentAt(o.node, 1, "default"); fallback != nil && fallback.Op == ir.String {
				w.texts = append(w.texts, fallback.Text)
			}
		case o.kind == library:
			w.texts = append(w.texts, "$"+o.api[strings.LastIndexByte(o.api, '.')+1:])
		}
	}
	return w.texts
}

func isShell(program string) bool {
	return lists("sh bash dash ash zsh ksh csh tcsh fish cmd powershell pwsh $shell $comspec", programName(program))
}

// isScriptFlag reports whether a shell takes its script from the next word.
func isScriptFlag(flag string) bool {
	letters, short := strings.CutPrefix(flag, "-")
	return short && len(letters) <= 5 && strings.Contains(letters, "c") && strings.Trim(letters, "celixu") == "" || takesAllWords(flag)
}

// takesAllWords reports whether a flag is a Windows shell's, whose script is the
// rest of the line.
func takesAllWords(flag string) bool {
	return strings.EqualFold(flag, "/c") || strings.EqualFold(flag, "/k") || strings.EqualFold(flag, "-command")
}

// scripts returns the words of a command line that a shell runs as its script.
// The shell need not come first, as in sudo sh -c or docker exec box sh -c.
func (t *tracer) scripts(line []*word) (scripts []*word) {
	afterShell, next, rest := false, false, false
	for i, w := range line {
		texts := t.spellings(w)
		// A program of unknown name that takes just -c and one word is as good as a shell.
		afterShell = afterShell || i == 0 && len(line) == 3 && len(texts) == 0 && !w.many
		if rest || next && !all(texts, func(text string) bool { return strings.HasPrefix(text, "-") }) {
			scripts, next = append(scripts, w), false
		}
		if afterShell && slices.ContainsFunc(texts, isScriptFlag) {
			next, rest = true, all(texts, takesAllWords)
		}
		afterShell = afterShell || slices.ContainsFunc(texts, isShell)
	}
	return scripts
}

// option returns the values that an options object may have under a key.
func (t *tracer) option(options *word, key string) []origin {
	values := t.trace(identity, options.node, options.reading(presenceKey).reading(key))
	return slices.DeleteFunc(values, func(o origin) bool { return !o.present })
}

// isOn reports whether an option's value is, or may be, true.
func isOn(o origin) bool {
	if o.is(ir.String) {
		return o.node.Text != ""
	}
	return !o.is(ir.Scalar) || !slices.Contains([]string{"false", "null", "undefined", "0"}, o.node.Text)
}
