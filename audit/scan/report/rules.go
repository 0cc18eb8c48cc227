package report

// The ids of the rules.
const (
	ExecTemplate        = "exec_template_literal_with_input"
	ExecDynamic         = "exec_dynamic_string"
	ExecSyncDynamic     = "exec_sync_dynamic_string"
	ShellScript         = "shell_c_dynamic_script"
	ShellLibrary        = "shell_library_dynamic_command"
	Eval                = "eval_near_child_process"
	FunctionConstructor = "function_constructor_near_child_process"
	SpawnDynamicFile    = "spawn_dynamic_file_args"
	ExecFileDynamic     = "exec_file_dynamic"
	ShellOption         = "shell_true_option"
	OtherRuntime        = "os_system_equivalent"
	ArgumentInjection   = "argument_injection"
	PathTraversal       = "path_traversal"
	UncheckedURL        = "unchecked_url"
	SpawnDynamicArgs    = "spawn_literal_dynamic_args"
	UnboundedBuffer     = "unbounded_buffer"
	MissingTimeout      = "missing_timeout"
)

// A Rule is a kind of finding.
type Rule struct {
	ID       string
	Severity Severity // of its findings, unless no outside input reaches them
	Summary  string
	Fix      string
	CWE      int // the weakness in MITRE's list
}

const withoutShell = "Start the program without a shell and pass each value as its own argument"

// Rules returns every rule, most severe first.
func Rules() []Rule {
	return []Rule{
		{ExecTemplate, Critical, "A value is interpolated into a shell command", withoutShell + ": execFile(program, [args]).", 78},
		{ExecDynamic, Critical, "A shell runs a command that is built at run time", withoutShell + ": execFile(program, [args]).", 78},
		{ExecSyncDynamic, Critical, "execSync runs a command that is built at run time", withoutShell + ": execFileSync(program, [args]).", 78},
		{ShellScript, Critical, "A shell is started with a script that is built at run time",
			`Run the program itself, or keep the script constant and pass values after it, where it reads them as "$1".`, 78},
		{ShellLibrary, Critical, "A library gives a shell a command that is built at run time", withoutShell + ", as in execa(program, [args]), or else quote each value.", 78},
		{Eval, Critical, "eval runs text as code", "Parse the data, or look the action up in a table of functions.", 95},
		{FunctionConstructor, Critical, "The Function constructor compiles text as code", "Write an ordinary function, or look one up in a table.", 95},
		{SpawnDynamicFile, High, "spawn starts a program that is chosen at run time", "Take the program from a fixed list.", 78},
		{ExecFileDynamic, High, "The program to run is chosen at run time", "Take the program from a fixed list.", 78},
		{ShellOption, High, "The shell option has a shell interpret the arguments", "Remove the shell option and pass the arguments as an array.", 78},
		{OtherRuntime, High, "Deno or Bun starts a process", "Keep the program constant and check its arguments; then mark the call as reviewed.", 78},
		{ArgumentInjection, High, "A tool's argument can be read as an option of the program",
			"Refuse a value that starts with -, or put -- before it (before a git revision, --end-of-options).", 88},
		{PathTraversal, Medium, "A tool's argument chooses a file, and is not kept inside a directory",
			"Resolve the path, and refuse it unless it is the directory or starts with the directory and a separator.", 22},
		{UncheckedURL, Medium, "A tool's argument chooses the host of a request",
			"Check the host against a list of allowed ones, or resolve it and refuse private addresses.", 918},
		{SpawnDynamicArgs, Medium, "spawn passes arguments that are built at run time",
			"Check each value against what is allowed, and put -- before it so that it cannot be read as an option.", 88},
		{UnboundedBuffer, Low, "The output limit is left to the default", "Set maxBuffer to the most output that you expect.", 770},
		{MissingTimeout, Low, "The child process may run for ever", "Set timeout.", 400},
	}
}

// RuleOf returns the rule with an id. For an id that it does not know, such as
// one in a later release's result, the summary is the id.
func RuleOf(id string) Rule {
	for _, rule := range Rules() {
		if rule.ID == id {
			return rule
		}
	}
	return Rule{ID: id, Summary: id}
}
