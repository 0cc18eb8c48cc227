package flow

import (
	slashed "path"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A launcher is a way in which a library starts a program or runs code.
type launcher uint8

const (
	notLauncher   launcher = iota
	nodeExec               // exec(command, options)
	nodeExecSync           // execSync(command, options)
	nodeExecFile           // execFile(file, args, options)
	nodeSpawn              // spawn(file, args, options)
	otherRuntime           // Bun.spawn(argv), Deno.run({cmd: argv})
	denoCommand            // new Deno.Command(file, {args})
	shelljs                // exec(command)
	execa                  // execa(file, args, options)
	execaCommand           // execaCommand(command, options)
	shellLine              // os.system(command)
	subprocess             // subprocess.run(argv or command, shell=…)
	words                  // exec.Command(file, args...)
	wordsAfterOne          // exec.CommandContext(ctx, file, args...)
	wordList               // os.execvp(file, argv)
	evaluator              // eval(code)
	compiler               // Function(code)
)

func launcherOf(api string, call *ir.Node) launcher {
	switch call.In.File.Language {
	case ir.JavaScript:
		return javaScriptLauncher(api)
	case ir.Python:
		switch api {
		case "os.system", "os.popen", "subprocess.getoutput", "subprocess.getstatusoutput",
			"asyncio.create_subprocess_shell", "asyncio.subprocess.create_subprocess_shell":
			return shellLine
		case "subprocess.run", "subprocess.call", "subprocess.check_call", "subprocess.check_output", "subprocess.Popen":
			return subprocess
		case "asyncio.create_subprocess_exec", "asyncio.subprocess.create_subprocess_exec":
			return words
		case "os.execv", "os.execvp", "os.execve", "os.execvpe":
			return wordList
		case "eval", "exec":
			return evaluator
		}
	case ir.Go:
		switch api {
		case "os/exec.Command", "golang.org/x/sys/execabs.Command":
			return words
		case "os/exec.CommandContext", "golang.org/x/sys/execabs.CommandContext":
			return wordsAfterOne
		case "syscall.Exec", "os.StartProcess":
			return wordList
		}
	}
	return notLauncher
}

// mayLaunch reports whether a launcher can be a member of this name.
func mayLaunch(name string) bool {
	for _, prefix := range []string{"exec", "Exec", "spawn", "command", "Command", "shell", "check_", "create_subprocess"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	switch name {
	case "run", "call", "Popen", "system", "popen", "getoutput", "getstatusoutput", "StartProcess", "sync", "$", "default", "eval", "Function":
		return true
	}
	return false
}

func javaScriptLauncher(api string) launcher {
	switch api {
	case "child_process.exec":
		return nodeExec
	case "child_process.execSync":
		return nodeExecSync
	case "child_process.execFile", "child_process.execFileSync":
		return nodeExecFile
	case "child_process.spawn", "child_process.spawnSync", "cross-spawn", "cross-spawn.spawn", "cross-spawn.sync":
		return nodeSpawn
	case "Deno.run", "Bun.spawn", "Bun.spawnSync":
		return otherRuntime
	case "Deno.Command":
		return denoCommand
	case "shelljs.exec":
		return shelljs
	case "execa.shell", "execa.shellSync":
		return shelljs
	case "eval":
		return evaluator
	case "Function":
		return compiler
	}
	// execa's functions, given only options, return themselves with those options.
	switch strings.TrimSuffix(api, "()") {
	case "execa", "execa.sync", "execa.execa", "execa.execaSync", "execa.$", "execa.$.sync":
		return execa
	case "execa.command", "execa.commandSync", "execa.execaCommand", "execa.execaCommandSync":
		return execaCommand
	}
	return notLauncher
}

// A word is an expression in a command line, and the state that it was met in.
type word struct {
	node *ir.Node
	state
	many bool // it stands for any number of words
}

// wordsOf lists the items of an argument list. Where it may be one of several
// lists, they follow one another.
func (t *tracer) wordsOf(list *ir.Node, s state) (words []word) {
	listed := map[visit]bool{}
	var add func(list *ir.Node, s state)
	add = func(list *ir.Node, s state) {
		for _, o := range t.trace(identity, list, s) {
			key := visit{node: o.node, path: o.path, frame: o.frame, site: o.blame.site}
			if listed[key] { // as args = append(args, …) leads back to itself
				continue
			}
			listed[key] = true
			switch {
			case t.steps < 0 || o.kind != made:
				words = append(words, word{o.node, o.state, true})
			case o.is(ir.List):
				for _, item := range o.node.Kids {
					if item.Op == ir.Spread {
						add(item, o.state)
					} else {
						words = append(words, word{node: item, state: o.state})
					}
				}
			case o.is(ir.Concat) && o.node.In.File.Language == ir.Python && !o.node.Is(ir.Template) && o.node.Kids[0].Op != ir.String:
				for _, part := range o.node.Kids {
					add(part, o.state)
				}
			case o.is(ir.Concat), o.is(ir.String):
				words = append(words, word{node: o.node, state: o.state})
			}
		}
	}
	if list != nil {
		add(list, s)
	}
	return words
}

// spellings returns the constants and the library values that a word may be.
func (t *tracer) spellings(w word) (texts []string) {
	if w.many {
		return nil
	}
	for _, o := range t.trace(identity, w.node, w.state) {
		switch {
		case o.is(ir.String):
			texts = append(texts, o.node.Text)
		case o.kind == library && o.node.Op == ir.Call && len(o.node.Args()) > 0: // os.Getenv("SHELL")
			texts = append(texts, "$"+o.node.Args()[0].Text)
		case o.kind == library:
			texts = append(texts, "$"+o.api[strings.LastIndexByte(o.api, '.')+1:])
		}
	}
	return texts
}

func isShell(program string) bool {
	switch strings.TrimSuffix(strings.ToLower(slashed.Base(strings.ReplaceAll(program, `\`, "/"))), ".exe") {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish", "cmd", "powershell", "pwsh", "$shell", "$comspec":
		return true
	}
	return false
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
func (t *tracer) scripts(line []word) (scripts []word) {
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

// namesProgram reports whether text that is split into words starts with a
// constant one.
func (t *tracer) namesProgram(w word) bool {
	n := w.node
	if receiver, name := n.Method(); name == "split" || name == "Fields" || name == "Split" {
		if n = receiver; (receiver.Text == "shlex" || receiver.Text == "strings") && len(w.node.Args()) > 0 {
			n = w.node.Args()[0]
		}
	}
	return all(t.what(n, w.state), func(o origin) bool {
		return o.is(ir.String) || o.is(ir.Concat) && o.node.Kids[0].Op == ir.String && strings.Contains(strings.TrimLeft(o.node.Kids[0].Text, " "), " ")
	})
}

// option returns the values that an options object may have under a key.
func (t *tracer) option(options word, key string) []origin {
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
