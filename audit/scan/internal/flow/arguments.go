package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// maxLookBack bounds the words that are read to find the program of an argument.
const maxLookBack = 256

// injectedOptions reports the tool's arguments that a program may take for options.
func (j *judgement) injectedOptions(line []*word) {
	if !j.hasTools {
		return
	}
	for _, w := range line {
		var program string
		var options *optionSet
		g := identity
		j.ask(func() {
			if program, options = j.programBefore(w); options != nil {
				g = j.exposureOf(w, options)
			}
		})
		if g == identity {
			continue
		}
		example, _, _ := strings.Cut(options.dangerous, " ")
		for _, o := range fromTools(j.unsafe(g, placed([]*word{w})...)) {
			j.add(report.ArgumentInjection, o).Note = fmt.Sprintf("%s takes options such as %s.", program, example)
		}
	}
}

// programBefore returns the program that reads a word, unless -- has ended its options.
func (t *tracer) programBefore(w *word) (program string, options *optionSet) {
	var earlier []*word
	for other := w.before; other != nil && len(earlier) < maxLookBack; other = other.before {
		if texts := t.spellings(other); (slices.Contains(texts, "--") || slices.Contains(texts, "--end-of-options")) && !mayLack(w, other) {
			return "", nil
		}
		earlier = append(earlier, other)
	}
	for _, first := range slices.Backward(earlier) {
		texts := t.spellings(first)
		for _, spelled := range texts {
			if program = programName(spelled); optionsOf(program) != nil {
				return program, optionsOf(program)
			}
		}
		if !all(texts, func(text string) bool { return lists("sudo env nice xcrun", programName(text)) }) {
			break
		}
	}
	return "", nil
}

// mayLack reports whether a word can be in the line without an earlier one, which a
// branch added for the sake of other words.
func mayLack(w, earlier *word) bool {
	added, own := earlier.addedBy, w.addedBy
	return added != nil && own != nil && added.Target.In == own.Target.In && len(added.Value.Kids) > 1 && !added.Holds(own.From)
}

// exposureOf returns the goal for which a word has to be traced, or identity if it
// is the value of a harmless option.
func (t *tracer) exposureOf(w *word, options *optionSet) goal {
	previous := t.spellings(w.before)
	// A short option means something else after a subcommand: git -c, git switch -c.
	beforeSubcommand := w.before.before == nil || w.before.before.before == nil || !lists(options.names, "git")
	isDangerous := func(option string) bool {
		return lists(options.dangerous, option) && (len(option) > 2 || beforeSubcommand)
	}
	takesValue := func(option string) bool {
		return lists(options.valued, option) || lists(options.dangerous, option) || w.paired && strings.HasPrefix(option, "-")
	}
	switch {
	case slices.ContainsFunc(previous, isDangerous):
		return text
	case w.node.Op == ir.Concat && strings.Contains(w.node.Kids[0].Text, "=") && isDangerous(strings.Split(w.node.Kids[0].Text, "=")[0]):
		return text
	case !w.many && all(previous, takesValue), w.vetted:
		return identity
	}
	return optionText
}

// remoteScript reports the tool's arguments that a program hands to a shell on another machine.
func (j *judgement) remoteScript(line []*word) {
	if !j.hasTools {
		return
	}
	for _, w := range line[min(1, len(line)):] {
		isRemote := false
		if j.ask(func() { isRemote = j.isRemote(w) }); isRemote {
			for _, o := range fromTools(j.unsafe(shellText, placed([]*word{w})...)) {
				j.add(report.ShellScript, o).Note = "ssh and adb shell join their words into a script, so quote each one."
			}
		}
	}
}

// isRemote reports whether a word comes after ssh's destination, or after adb's shell.
func (t *tracer) isRemote(w *word) bool {
	var earlier []*word
	first := w.before
	for ; first != nil && first.before != nil && len(earlier) < maxLookBack; first = first.before {
		earlier = append(earlier, first)
	}
	runs := func(program string) bool {
		return first != nil && slices.ContainsFunc(t.spellings(first), func(text string) bool { return programName(text) == program })
	}
	switch {
	case runs("adb"):
		return slices.ContainsFunc(earlier, func(other *word) bool {
			return all(t.spellings(other), func(text string) bool { return text == "shell" })
		})
	case runs("ssh"):
		return slices.ContainsFunc(earlier, func(other *word) bool {
			isOption := slices.ContainsFunc(t.spellings(other), func(text string) bool { return strings.HasPrefix(text, "-") })
			return !isOption && !other.many && t.exposureOf(other, optionsOf("ssh")) == optionText
		})
	}
	return false
}

// libraryLine returns the command line that a method of git's or sh's wrappers runs.
func (j *judgement) libraryLine() []*word {
	name := j.target.api[strings.LastIndexByte(j.target.api, '.')+1:]
	line := []*ir.Node{literal(name, j.call)}
	if j.form == gitMethod {
		if line = []*ir.Node{literal("git", j.call), line[0]}; name == "raw" {
			line = line[:1]
		}
	}
	for _, arg := range positional(j.call.Args()) {
		// Each takes both lists and single words. An object holds options by name.
		if !slices.ContainsFunc(j.what(arg, j.start), func(o origin) bool { return o.is(ir.Record) || o.is(ir.Function) }) {
			line = append(line, node(ir.Spread, arg, arg))
		}
	}
	start := j.start
	start.blame.built = name != "raw"
	return j.wordsOf(node(ir.List, j.call, line...), start, nil)
}
