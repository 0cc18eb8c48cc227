package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

// A Finding is a rule that a call breaks.
type Finding struct {
	Rule string
	Call *ir.Node // the call to report
	Sink *ir.Node // the call that starts the program: Call, or one inside it
	Path []Step   // how a tool's argument gets there, if one does

	Severity report.Severity
	Note     string
	control  control
}

// Limits on judging, which keep its time linear in the size of the source.
const (
	sinkSteps  = 50_000    // for one question about a call
	fileSteps  = 4_000_000 // shared among a file's calls
	maxPinning = 3         // levels of wrappers whose callers are judged one by one
)

// A judgement is the work on one call of a library.
type judgement struct {
	*tracer
	call     *ir.Node
	target   origin
	form     form
	start    state
	spare    int // steps left
	findings []Finding
	seen     map[findingKey]int
}

type findingKey struct {
	rule string
	call *ir.Node
}

func (t *tracer) judge(l link, steps int) []Finding {
	j := &judgement{tracer: t, call: l.call, spare: steps, seen: map[findingKey]int{}}
	j.start.blame = blame{site: l.call, arg: argumentAt(l.call, 0, "args")}
	t.pinned = map[*ir.Func]*ir.Node{}
	clear(t.answers)
	for _, j.target = range l.sinks {
		j.form = formOf(j.target.api, l.call.In.File.Language)
		j.eachCaller()
	}
	// That the callers are harmless is worth saying only if none of them is reported.
	if slices.ContainsFunc(j.findings, func(f Finding) bool { return f.control > byAuthor }) {
		j.findings = slices.DeleteFunc(j.findings, func(f Finding) bool { return f.control == byAuthor })
		clear(j.seen)
	}
	for _, j.target = range l.sinks {
		j.form = formOf(j.target.api, l.call.In.File.Language)
		j.limits()
	}
	for i := range j.findings {
		j.findings[i].grade()
	}
	return j.findings
}

// ask runs body with a new allowance of steps.
func (j *judgement) ask(body func()) {
	allowed := min(max(j.spare/2, sideSteps), sinkSteps)
	j.restart(allowed)
	body()
	j.spare -= allowed - j.steps
}

// A launch is what a call was found to start.
type launch struct {
	line    []*word  // the program and its arguments, or the one command
	scripts []*word  // the part of line that is a shell's script
	shell   []origin // values of the shell option that turn it on
	varies  bool     // it may be one of several programs, and one has dangerous options
}

// eachCaller judges the call. If its form depends on what a wrapper is given,
// each caller is judged apart: run("sh", ["-c", "ls"]) and run("git", ["-c", x])
// do not add up to a shell that runs x.
func (j *judgement) eachCaller() {
	var l launch
	j.ask(func() { l = j.describe() })
	wrapper := j.crossed
	callers := j.callersOf(wrapper)
	if len(callers) == 0 || len(l.scripts)+len(l.shell) == 0 && !l.varies || len(j.pinned) == maxPinning || j.spare < len(callers)*sideSteps {
		j.applyRules(l)
		return
	}
	isHandler := slices.ContainsFunc(wrapper.Params, func(p ir.Parameter) bool { return j.inputs[p.Value] != nil })
	if isHandler || j.isExposed(wrapper) || j.mayBeHandler(wrapper) {
		callers = append([]*ir.Node{nil}, callers...)
	}
	for _, j.pinned[wrapper] = range callers {
		j.eachCaller()
	}
	delete(j.pinned, wrapper)
}

func (j *judgement) arg(index int, name string) []*word {
	if arg := argumentAt(j.call, index, name); arg != nil {
		return []*word{{node: arg, state: j.start}}
	}
	return nil
}

func (j *judgement) namedArg(index int, names ...string) []*word {
	for _, name := range names {
		if arg := j.arg(index, name); arg != nil {
			return arg
		}
	}
	return nil
}

func (j *judgement) list(n *ir.Node) []*word { return j.wordsOf(n, j.start, nil) }

// programWith returns the first argument and then the items of a list.
func (j *judgement) programWith(list *ir.Node) []*word {
	program := j.arg(0, "")
	if program == nil {
		return nil
	}
	return append(program, j.wordsOf(list, j.start, program[0])...)
}

// options returns the arguments that may be an options object.
func (j *judgement) options() (options []*word) {
	if j.form == subprocess {
		return []*word{{node: keywords(j.call), state: j.start}}
	}
	if strings.HasSuffix(j.target.api, "()") && j.target.node.Op == ir.Call { // execa({shell: true})`…`
		options = append(options, &word{node: node(ir.Either, j.call, j.target.node.Args()...), state: j.start})
	}
	if last := j.arg(2, ""); last != nil && last[0].node.Op == ir.Record {
		return append(options, last...)
	}
	return slices.Concat(options, j.arg(1, ""), j.arg(2, ""))
}

func (j *judgement) describe() (l launch) {
	args := positional(j.call.Args())
	first, second := itemAt(args, 0), itemAt(args, 1)
	switch j.form {
	case nodeExecFile, nodeSpawn, execa, wordList:
		l.line = j.programWith(second)
	case otherRuntime:
		if first != nil {
			l.line = j.list(first)
			if len(l.line) == 0 {
				l.line = j.list(member(first, "cmd"))
			}
		}
	case denoCommand:
		if l.line = j.arg(0, ""); second != nil {
			l.line = j.programWith(member(second, "args"))
		}
	case subprocess:
		l.line = j.list(argumentAt(j.call, 0, "args"))
	case podExec:
		l.line = j.list(argumentAt(j.call, 3, "command"))
	case words:
		l.line = j.list(node(ir.List, j.call, args...))
	case wordsAfterOne:
		l.line = j.list(node(ir.List, j.call, args[min(1, len(args)):]...))
	case gitMethod, programMethod:
		l.line = j.libraryLine()
	case onePath, twoPaths, receiverPath, urlFirst, urlSecond, urlThird:
		return launch{}
	case shellLine:
		return launch{line: j.namedArg(0, "cmd", "command")}
	case compiler:
		return launch{line: []*word{{node: node(ir.List, j.call, args...), state: j.start}}}
	default:
		l.line = j.arg(0, "")
	}
	if len(l.line) > 1 {
		l.scripts = j.scripts(l.line)
		programs := j.spellings(l.line[0])
		l.varies = j.hasTools && len(programs) > 1 && slices.ContainsFunc(programs, func(p string) bool { return optionsOf(programName(p)) != nil })
	}
	switch j.form {
	case nodeExec, nodeExecFile, nodeSpawn, execa, execaCommand, subprocess:
		for _, options := range j.options() {
			l.shell = append(l.shell, slices.DeleteFunc(j.option(options, "shell"), func(o origin) bool { return !isOn(o) })...)
		}
	}
	return l
}

// unsafe returns the origins of the words' text that are not known to be harmless.
func (j *judgement) unsafe(g goal, words ...*word) (origins []origin) {
	for _, w := range words {
		j.ask(func() { origins = append(origins, j.trace(g, w.node, w.state)...) })
	}
	return origins
}

func (j *judgement) applyRules(l launch) {
	program, args := l.line[:min(1, len(l.line))], l.line[min(1, len(l.line)):]
	j.report(report.ShellScript, j.unsafe(shellText, l.scripts...))
	switch j.form {
	case nodeExec, shellLine:
		j.commandString(program)
		j.shellOption(l)
	case nodeExecSync:
		j.report(report.ExecSyncDynamic, j.unsafe(shellText, program...))
	case nodeExecFile:
		j.report(report.ExecFileDynamic, j.unsafe(text, program...))
		j.shellOption(l)
	case nodeSpawn:
		j.spawn(j.unsafe(text, program...), j.unsafe(text, placed(args)...))
		j.shellOption(l)
	case otherRuntime:
		j.always(report.OtherRuntime, j.unsafe(text, program...))
		j.report(report.SpawnDynamicArgs, j.unsafe(text, placed(args)...))
	case shellLibrary:
		j.report(report.ShellLibrary, j.unsafe(shellText, program...))
	case execa, execaCommand:
		if len(l.shell) > 0 {
			j.report(report.ShellLibrary, j.unsafe(shellText, l.line...))
		} else if j.form == execaCommand || j.call.Is(ir.Tagged) {
			j.report(report.ExecFileDynamic, j.firstWord(program))
		} else if len(program) > 0 && program[0].node.Op != ir.Record {
			j.report(report.ExecFileDynamic, j.unsafe(text, program...))
		}
	case subprocess:
		if len(l.shell) > 0 {
			j.commandString(j.arg(0, "args"))
		} else {
			j.report(report.ExecFileDynamic, fromTools(j.firstWord(program)))
		}
	case words, wordsAfterOne, wordList, denoCommand, plainLine:
		j.report(report.ExecFileDynamic, fromTools(j.firstWord(program)))
	case evaluator:
		if origins := j.unsafe(text, program...); j.call.In.File.Language == ir.JavaScript {
			j.always(report.Eval, origins)
		} else {
			j.report(report.Eval, fromTools(origins))
		}
	case compiler:
		j.always(report.FunctionConstructor, j.unsafe(text, program...))
	case onePath, twoPaths, receiverPath:
		j.report(report.PathTraversal, fromTools(j.unsafe(pathText, j.paths()...)))
	case urlFirst, urlSecond, urlThird:
		j.report(report.UncheckedURL, fromTools(j.unsafe(urlText, j.arg(int(j.form-urlFirst), "url")...)))
	}
	j.injectedOptions(j.separateWords(l))
	j.remoteScript(l.line)
}

func (j *judgement) paths() []*word {
	switch receiver, _ := j.call.Method(); {
	case j.form == receiverPath && receiver != nil:
		return []*word{{node: receiver, state: j.start}}
	case j.form == twoPaths:
		return append(j.arg(0, "src"), j.arg(1, "dst")...)
	}
	return j.namedArg(0, "file", "path")
}

// separateWords returns the words that the program gets. Of a command that a tool can
// take over whole there is no more to say.
func (j *judgement) separateWords(l launch) (line []*word) {
	if len(l.line) > 1 {
		return l.line
	}
	takenOver := slices.ContainsFunc(j.findings, func(f Finding) bool { return f.control == byTool && needsShell(f.Rule) })
	if len(l.line) == 1 && j.hasTools && !takenOver && j.form != evaluator && j.form != compiler {
		atSpaces := len(l.shell) == 0 && (j.form == plainLine || j.form == execaCommand || unsplit(l.line[0].node) != l.line[0].node)
		j.ask(func() { line = j.wordsIn(l.line[0], atSpaces) })
	}
	return line
}

// firstWord returns what is unsafe in the name of the program.
func (j *judgement) firstWord(program []*word) (origins []origin) {
	for _, w := range program {
		fixed := false
		j.ask(func() { fixed = j.firstWords(unsplit(w.node), w.state) != nil })
		if !fixed {
			origins = j.unsafe(text, &word{node: upToSpace(w.node), state: w.state})
		}
	}
	return origins
}

func (j *judgement) commandString(command []*word) {
	for _, o := range j.unsafe(shellText, command...) {
		if arg := o.blame.arg; arg != nil && arg.Op == ir.Concat && arg.Is(ir.Template) {
			j.add(report.ExecTemplate, o)
		} else {
			j.add(report.ExecDynamic, o)
		}
	}
}

// placed returns arguments as parts of a command that has been put together.
func placed(args []*word) (copies []*word) {
	for _, arg := range args {
		w := *arg
		w.blame.built = w.blame.built || !w.many
		copies = append(copies, &w)
	}
	return copies
}

func (j *judgement) spawn(program, args []origin) {
	if list := itemAt(j.call.Args(), 1); list != nil && list.Op != ir.Record && len(args) == 0 {
		program = fromTools(program)
	}
	j.report(report.SpawnDynamicFile, program)
	for _, o := range args {
		// Beside the worse finding, this one adds something only if it alone is reachable.
		worse, found := j.seen[findingKey{report.SpawnDynamicFile, o.blame.site}]
		if !found || j.findings[worse].control == byAuthor || o.kind == toolInput && j.findings[worse].Path == nil {
			j.add(report.SpawnDynamicArgs, o)
		}
	}
}

func (j *judgement) shellOption(l launch) {
	if len(l.shell) == 0 {
		return
	}
	origins := j.unsafe(shellText, l.line...)
	j.report(report.ShellOption, origins)
	for _, value := range l.shell {
		// An option such as platform === "win32" matters only beside unsafe text.
		if len(origins) == 0 && (!value.is(ir.Scalar) || value.node.Text != "") {
			j.add(report.ShellOption, origin{state: value.state})
		}
	}
}

// limits applies the rules about child_process's own options.
func (j *judgement) limits() {
	require := func(option, rule string) {
		for _, options := range j.options() {
			given := false
			if j.ask(func() { given = len(j.option(options, option)) > 0 }); given {
				return
			}
		}
		j.add(rule, origin{state: j.start})
	}
	switch j.form {
	case nodeExec, nodeExecSync, nodeExecFile:
		require("maxBuffer", report.UnboundedBuffer)
		require("timeout", report.MissingTimeout)
	case nodeSpawn:
		require("timeout", report.MissingTimeout)
	}
}

func (j *judgement) report(rule string, origins []origin) {
	for _, o := range origins {
		j.add(rule, o)
	}
}

// always reports the call itself, whatever it is given.
func (j *judgement) always(rule string, origins []origin) {
	j.add(rule, origin{state: j.start})
	for _, o := range origins {
		o.blame = j.start.blame
		j.add(rule, o)
	}
}

func (j *judgement) add(rule string, o origin) *Finding {
	key := findingKey{rule, o.blame.site}
	index, known := j.seen[key]
	if !known {
		index = len(j.findings)
		j.seen[key] = index
		j.findings = append(j.findings, Finding{Rule: rule, Call: key.call, Sink: j.call})
	}
	finding := &j.findings[index]
	finding.control = max(finding.control, o.control())
	if o.kind == toolInput && finding.Path == nil {
		for s := o.trail; s != nil; s = s.next {
			finding.Path = append(finding.Path, s.describe())
		}
		finding.Path = append(finding.Path, Step{j.call, "reaches " + j.target.api})
	}
	return finding
}
