package guard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/printable"
	"github.com/spawnguard/spawnguard/profiles"
)

// maxQuestionBytes is as much as a user can be expected to read. Nothing is left
// out of a question, so a longer one is refused.
const maxQuestionBytes = 8 << 10

const dryRunPromise = "\nThis is a dry run: no file will change."

// question returns what the user must agree to, or "" if nothing.
func question(request *Request, steps []Step) (string, error) {
	if !slices.ContainsFunc(steps, func(s Step) bool { return s.Rule.Permission == profiles.Ask || len(s.Outside) > 0 }) {
		return "", nil
	}
	var text strings.Builder
	text.WriteString("Run this command?\n\n   ")
	for _, step := range steps {
		command := step.Command
		if command.Join != "" {
			text.WriteString(" " + string(command.Join))
		}
		for _, word := range append([]string{command.Program}, command.Args...) {
			text.WriteString(" " + printable.Quoted(word))
		}
		for i := range command.Redirects {
			words := (&Command{Redirects: command.Redirects[i : i+1]}).redirectWords()
			text.WriteString(" " + words[0])
			for _, path := range words[1:] {
				text.WriteString(" " + printable.Quoted(path))
			}
		}
	}
	text.WriteString("\n")
	if dir := steps[0].Spec.Dir; dir != "" {
		fmt.Fprintf(&text, "\nDirectory: %s", printable.Quoted(dir))
	}
	for _, name := range slices.Sorted(maps.Keys(request.Env)) {
		fmt.Fprintf(&text, "\nEnvironment: %s", printable.Quoted(name+"="+request.Env[name]))
	}
	for _, step := range steps {
		describeAccess(&text, step)
	}
	if request.DryRun {
		text.WriteString(dryRunPromise)
	}
	if text.Len() > maxQuestionBytes {
		return "", refuse(NotApproved, "", "this command needs the user's approval, and is too long to show (over %d KiB); shorten it", maxQuestionBytes>>10)
	}
	return text.String(), nil
}

func describeAccess(text *strings.Builder, step Step) {
	program, access := printable.Quoted(step.Command.Program), "read"
	if step.Rule.Effect == profiles.Write {
		access = "read and write"
	}
	fmt.Fprintf(text, "\n%s can %s the allowed roots.", program, access)
	for _, path := range step.Outside {
		fmt.Fprintf(text, "\n%s can also %s, outside the roots: %s", program, access, printable.Quoted(path))
	}
	if step.Spec.HostNetwork {
		fmt.Fprintf(text, "\n%s can use the network.", program)
	} else if hosts := step.Spec.AllowHosts; len(hosts) > 0 {
		fmt.Fprintf(text, "\n%s can reach %s.", program, strings.Join(hosts, ", "))
	}
	for _, credential := range step.Spec.Credentials {
		fmt.Fprintf(text, "\n%s can use the secret $%s with %s.", program, credential.Name, credential.Host)
	}
}
