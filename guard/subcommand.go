package guard

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

// A branch is where some words lead among one program's rules by subcommand.
type branch struct {
	// rule is nil if no command has just these words.
	rule *rule
	next map[string]*branch
}

func (b *branch) add(words []string, r *rule) {
	for _, word := range words {
		if b.next == nil {
			b.next = map[string]*branch{}
		}
		if b.next[word] == nil {
			b.next[word] = &branch{}
		}
		b = b.next[word]
	}
	b.rule = r
}

// addFamilies gives all the rules of a program that has subcommands their tree. Its
// plain name is then listed, if only to lead to the others.
func (e *engine) addFamilies() {
	families := map[string]*branch{}
	names := slices.Clone(e.policy.DeniedCommands)
	for name := range e.policy.Commands {
		names = append(names, name)
	}
	for _, name := range names {
		command, _ := e.policy.Command(name)
		words := command.Words()
		if len(words) == 1 || slices.Contains(e.policy.DeniedCommands, words[0]) {
			continue
		}
		plain := words[0]
		if families[plain] == nil {
			families[plain] = &branch{}
			if whole, err := e.policyRule(plain); err == nil {
				families[plain].rule, e.listed[plain], whole.family = whole, whole, families[plain]
			}
		}
		r := e.listed[name]
		if r == nil {
			r = &rule{command: command}
		} else if e.listed[plain] == nil || families[plain].rule == nil && name < e.listed[plain].command.Name {
			e.listed[plain] = r
		}
		r.executable, r.family = plain, families[plain]
		r.family.add(words[1:], r)
	}
}

// spelledOut turns a rule's name, such as "git log", into its program and arguments.
func (e *engine) spelledOut(command Command) Command {
	if r := e.listed[command.Program]; r != nil && r.family != nil && command.Program != r.executable {
		command.Program, command.Args = r.executable, slices.Concat(r.command.Words()[1:], command.Args)
	}
	return command
}

// bySubcommand returns the rule of r's family that matches the most words, and the
// arguments without those words.
func (e *engine) bySubcommand(r *rule, args []string) (*rule, []string, error) {
	if r.family == nil {
		return r, args, nil
	}
	at, best, rest, unmatched := r.family, r.family.rule, args, []string{}
	for i := 0; i < len(args) && at.next != nil; i++ {
		if next := at.next[args[i]]; next != nil {
			if at = next; at.rule != nil {
				best, rest = at.rule, slices.Concat(unmatched, args[i+1:])
			}
			continue
		}
		length := 0
		if at == r.family {
			if renamesSubcommands(r.programName(), args[i:]) {
				return nil, nil, refuse(BadArgument, args[i], "argument %q is refused: it can change what a subcommand of %s means, and the policy's rules go by that; leave it out", printable.Clip(args[i]), r.executable)
			}
			length = leadingOption(r.programName(), args[i])
		}
		if length == 0 {
			if err := at.checkNotDisguised(r.executable, args[i:]); err != nil {
				return nil, nil, err
			}
			break
		}
		unmatched = append(unmatched, args[i:min(i+length, len(args))]...)
		i += length - 1
	}
	switch {
	case best == nil:
		spelled := printable.Clip(strings.Join(slices.Concat([]string{r.executable}, args[:min(len(unmatched)+1, len(args))]), " "))
		return nil, nil, e.refuseUnlisted(spelled, slices.DeleteFunc(e.policy.CommandNames(), func(name string) bool { return e.listed[name].family != r.family }))
	case best.command.Permission == profiles.Deny:
		return nil, nil, e.refuseDenied(best.command.Name)
	}
	matched := *best
	matched.registration = r.registration
	return &matched, rest, nil
}

// checkNotDisguised is for words whose first leads no further. An option may take
// any number of values, so a rule's word after one might be the subcommand. So might
// a rule's option, wherever it stands.
func (b *branch) checkNotDisguised(program string, words []string) error {
	afterOption := strings.HasPrefix(words[0], "-") || strings.HasPrefix(words[0], "+")
	for _, later := range words {
		if _, value, joined := strings.Cut(later, "="); joined && afterOption && b.next[value] != nil {
			later = value // npm takes a switch's value for a word
		}
		if b.next[later] != nil && (afterOption || strings.HasPrefix(later, "-")) {
			return refuse(BadArgument, words[0], "it is not clear which rule for %s applies, since %q comes before %q; put %q first", program, printable.Clip(words[0]), later, later)
		}
	}
	return nil
}

// leadingOption returns how many words an option before the subcommand takes up, or
// zero if arg is none, or that is not known.
func leadingOption(program, arg string) int {
	if program == "git" && strings.HasPrefix(arg, "--") && strings.Contains(arg, "=") || program == "cargo" && strings.HasPrefix(arg, "+") {
		return 1
	}
	if program != "git" {
		return 0
	}
	switch arg {
	case "-C", "-c", "--git-dir", "--work-tree", "--namespace", "--attr-source":
		return 2
	case "-p", "-P", "--paginate", "--no-pager", "--bare", "--no-replace-objects", "--no-lazy-fetch", "--no-optional-locks", "--no-advice",
		"--literal-pathspecs", "--glob-pathspecs", "--noglob-pathspecs", "--icase-pathspecs":
		return 1
	}
	return 0
}

// renamesSubcommands reports whether words start with an option that makes one name
// stand for another subcommand, as git -c alias.log2=push does, or that names a program
// which could run one. An option of unknown
// length could hide such a one.
func renamesSubcommands(program string, words []string) bool {
	if program != "git" || !strings.HasPrefix(words[0], "-") {
		return false
	}
	if words[0] == "-c" && len(words) > 1 {
		key, _, _ := strings.Cut(strings.ToLower(words[1]), "=")
		section, _, _ := strings.Cut(key, ".")
		return !slices.Contains([]string{"advice", "author", "color", "committer", "i18n", "log", "status", "user"}, section) &&
			!slices.Contains([]string{"commit.gpgsign", "core.abbrev", "core.autocrlf", "core.quotepath", "init.defaultbranch"}, key)
	}
	return strings.HasPrefix(words[0], "--config-env") || strings.HasPrefix(words[0], "--exec-path=") ||
		leadingOption(program, words[0]) == 0 && len(words) > 1 && words[0] != "--help" && words[0] != "--version"
}
