package guard

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spawnguard/spawnguard/profiles"
)

func subcommandWorld(t *testing.T) *world {
	w := newWorld(t, map[string]profiles.Command{
		"git log": {AllowedArgs: []string{"--oneline", "--no-pager", "-C", "-c"}}, "git commit": {Effect: profiles.Write}, "git push": {Permission: profiles.Ask},
		"git push --force": {Permission: profiles.Deny}, "git stash": {Effect: profiles.Write}, "git stash list": {}, "git remote show": {},
		"echo": {}, "echo publish": {Permission: profiles.Ask}, "ls a": {}, "list files": {Program: "ls"},
	})
	w.policy.DeniedCommands = []string{"echo drop", "ls"}
	return w
}

// ruleOrReason names the rule that allows a line, or why none does.
func ruleOrReason(t *testing.T, g *Guard, request Request) string {
	decision, err := g.Decide(request)
	if err != nil {
		return string(reasonOf(t, err))
	}
	return decision.Stages[0].Rule.Name
}

func TestTheLongestRuleWins(t *testing.T) {
	g := subcommandWorld(t).guard(t, Options{NoPool: true})
	const unlisted, unclear = string(NotAllowed), string(BadArgument)
	for text, want := range map[string]string{
		"git log --oneline": "git log", "git log push": "git log", "git log -p": unclear, "git commit -m log": "git commit",
		"git stash": "git stash", "git stash list": "git stash list", "git stash pop": "git stash", "git stash -m list": unclear, "git stash -- list": unclear,
		"git": unlisted, "git status": unlisted, "git remote": unlisted, "git remote add show": unlisted, "git logs": unlisted, "git -C": unlisted,
		"git push --force": unlisted, "git push origin --force": unclear, "git push origin": "git push",
		"git --no-pager -C sub log": "git log", "git -C log push": "git push", "git --git-dir log push": "git push", "git --git-dir=log push": "git push",
		"git -c log push": "git push", "git -c color.ui=never log": "git log", "git -c core.editor=x commit": unclear, "git --new-option log push": unclear, "git -- push": unclear,
		"git -c alias.log=push log": unclear, "git -c Include.path=x log": unclear, "git --config-env=alias.x=V log": unclear, "git --exec-path=sub log": unclear,
		"echo -n hi": "echo", "echo hi publish": "echo", "echo publish": "echo publish", "echo --a=b publish": unclear, "echo +x publish": unclear, "echo --a=publish": unclear, "echo -n --a=drop": unclear, "echo --a=b c": "echo",
		"echo -n publish": unclear, "echo --two values here publish": unclear, "echo drop": unlisted, "echo -n drop": unclear, "ls a": unlisted,
	} {
		if got := ruleOrReason(t, g, line(t, text)); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	must(t, g.Register(Registration{Name: "any", Executable: "git"}), g.Register(Registration{Name: "narrow", Executable: "git", ArgsPatterns: []string{"^log$"}}))
	for _, c := range []struct{ rule, program, args, want string }{
		{"", "git log", "push", "git log"}, {"", "git stash", "list", "git stash list"}, {"", "list files", "x", "list files"}, {"git log", "git", "push", "git push"},
		{"git", "git", "log", "git log"}, {"any", "git", "push", "git push"}, {"any", "git", "status", unlisted}, {"narrow", "git", "log", "git log"}, {"narrow", "git", "commit", unclear},
	} {
		if got := ruleOrReason(t, g, Request{Commands: []Command{{Rule: c.rule, Program: c.program, Args: strings.Fields(c.args)}}}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestOptionsDisguiseNoSubcommand(t *testing.T) {
	g := subcommandWorld(t).guard(t, Options{NoPool: true})
	option := rapid.SampledFrom([][]string{{"-C", "sub"}, {"-C", "log"}, {"-c", "log"}, {"--no-pager"}, {"--x=log"}, {"--x"}, {"--x", "log"}, {"-x", "a", "commit"}, {"--"}})
	rapid.Check(t, func(r *rapid.T) {
		options := slices.Concat(rapid.SliceOfN(option, 0, 4).Draw(r, "options")...)
		for program, subcommand := range map[string]string{"git": "push", "echo": "publish"} {
			decision, err := g.Decide(Request{Commands: []Command{{Program: program, Args: append(options, subcommand)}}})
			if err == nil && decision.Question == "" {
				r.Fatalf("%s %v %s runs unasked", program, options, subcommand)
			}
		}
	})
}
