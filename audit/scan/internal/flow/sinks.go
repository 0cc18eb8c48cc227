package flow

import (
	"regexp"
	"strings"
	"sync"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A form is the way in which a library's function takes what it runs, opens or fetches.
type form uint8

const (
	noSink        form = iota
	nodeExec           // exec(command, options)
	nodeExecSync       // execSync(command, options)
	nodeExecFile       // execFile(file, args, options)
	nodeSpawn          // spawn(file, args, options)
	otherRuntime       // Bun.spawn(argv), Deno.run({cmd: argv})
	denoCommand        // new Deno.Command(file, {args})
	shellLibrary       // exec(command)
	execa              // execa(file, args, options)
	execaCommand       // execaCommand(command, options)
	shellLine          // os.system(command)
	subprocess         // subprocess.run(argv or command, shell=…)
	words              // exec.Command(file, args...)
	wordsAfterOne      // exec.CommandContext(ctx, file, args...)
	wordList           // os.execvp(file, argv)
	podExec            // exec(namespace, pod, container, argv)
	plainLine          // pexpect.run(command), which is split with no shell
	evaluator          // eval(code)
	compiler           // Function(code)

	// These matter only where a tool's argument reaches them.
	gitMethod     // repo.git.diff(args...)
	programMethod // sh.tar(args...)
	onePath       // readFile(path)
	twoPaths      // rename(from, to)
	receiverPath  // path.read_text()
	urlFirst      // fetch(url)
	urlSecond     // request(method, url)
	urlThird      // NewRequestWithContext(ctx, method, url)
)

func (f form) onlyTools() bool { return f >= gitMethod }

// A sink lists functions of some modules. Between module and member comes what the
// pattern via matches, with () for a call. The member "." is the module itself, and
// "*" is any.
type sink struct {
	form                  form
	modules, via, members string
}

const (
	anyChain    = `.*`
	pathMethods = "read_text read_bytes write_text write_bytes unlink rmdir mkdir iterdir open"
	httpVerbs   = "get post put patch delete head"
)

var sinks = map[ir.Language][]sink{
	ir.JavaScript: {
		{nodeExec, "child_process", "", "exec"},
		{nodeExecSync, "child_process", "", "execSync"},
		{nodeExecFile, "child_process", "", "execFile execFileSync"},
		{nodeSpawn, "child_process", "", "spawn spawnSync"},
		{nodeSpawn, "cross-spawn", "", ". spawn sync"},
		{otherRuntime, "Deno", "", "run"},
		{otherRuntime, "Bun", "", "spawn spawnSync"},
		{denoCommand, "Deno", "", "Command"},
		{evaluator, "eval", "", "."},
		{compiler, "Function", "", "."},
		{shellLibrary, "shelljs child-process-promise promisify-child-process sudo-prompt @vscode/sudo-prompt", "", "exec"},
		{shellLibrary, "execa", "", "shell shellSync"},
		{shellLibrary, "ssh2 node-ssh", `\.(Client|NodeSSH)\(\)` + anyChain, "exec execCommand"},
		// execa's functions, given only options, return themselves with those options.
		{execa, "execa", `(\.(sync|execa|execaSync|\$|\$\.sync))?(\(\))?`, "."},
		{execaCommand, "execa", `\.(command|commandSync|execaCommand|execaCommandSync)(\(\))?`, "."},
		{execa, "nano-spawn @npmcli/promise-spawn @expo/spawn-async", "", "."},
		{execa, "tinyexec", "", "x exec"},
		{execa, "child-process-promise promisify-child-process node-pty spawn-rx", "", "spawn execFile spawnPromise"},
		{execa, "zx Bun bun", `\.\$(\.sync)?(\(\))?`, "."},
		{podExec, "@kubernetes/client-node", `\.Exec\(\)`, "exec"},
		{wordList, "@actions/exec", "", "exec getExecOutput"},
		{gitMethod, "simple-git simple-git/promise", anyChain, "raw add branch checkout checkoutBranch checkoutLocalBranch clone diff diffSummary " +
			"fetch listRemote log merge mirror pull push rebase remote reset revert revparse show stash subModule tag"},
		{onePath, "fs fs/promises fs-extra graceful-fs", `(\.promises)?`, "readFile readFileSync writeFile writeFileSync appendFile appendFileSync " +
			"createReadStream createWriteStream open openSync readdir readdirSync mkdir mkdirSync rm rmSync rmdir rmdirSync unlink unlinkSync " +
			"chmod chmodSync truncate readJson writeJson outputFile remove"},
		{twoPaths, "fs fs/promises fs-extra graceful-fs", `(\.promises)?`, "rename renameSync copyFile copyFileSync cp cpSync symlink copy move"},
		{urlFirst, "fetch node-fetch cross-fetch", "", "."},
		{urlFirst, "undici http https", "", "fetch get request"},
		{urlFirst, "axios got ky superagent", `(\.(create|extend)\(\))?`, ". request " + httpVerbs},
		{urlFirst, "playwright playwright-core puppeteer puppeteer-core", anyChain, "goto"},
	},
	ir.Python: {
		{shellLine, "os", "", "system popen"},
		{shellLine, "subprocess", "", "getoutput getstatusoutput"},
		{shellLine, "asyncio", `(\.subprocess)?`, "create_subprocess_shell"},
		{shellLine, "invoke fabric", `(\.\w+)*(\(\))?`, "run sudo local"},
		{shellLine, "paramiko asyncssh", `(\.\w+)+(\(\))?`, "exec_command run"},
		{subprocess, "subprocess", "", "run call check_call check_output Popen"},
		{subprocess, "anyio trio", "", "run_process open_process"},
		{subprocess, "git", `(\.\w+)+(\(\))?(\.git)?`, "execute"},
		{words, "asyncio", `(\.subprocess)?`, "create_subprocess_exec"},
		{wordList, "os", "", "execv execvp execve execvpe"},
		{podExec, "kubernetes", `(\.stream)+`, "."},
		{plainLine, "pexpect", "", "run spawn"},
		{evaluator, "eval exec", "", "."},
		{gitMethod, "git", `((\.\w+)+(\(\))?\.git|(\.cmd)?\.Git(\(\))?)`, "*"},
		{gitMethod, "sh", `\.git`, "*"},
		{programMethod, "sh plumbum", `(\.cmd|\.local)?`, "*"},
		{onePath, "open", "", "."},
		{onePath, "os io aiofiles shutil", "", "open remove unlink rmdir mkdir makedirs listdir scandir walk chmod rmtree"},
		{twoPaths, "os shutil", "", "rename replace symlink copy copy2 copyfile copytree move"},
		{receiverPath, "pathlib", anyChain, pathMethods},
		{urlFirst, "requests httpx aiohttp", `(\.\w*(Session|Client|session)(\(\))?)?`, httpVerbs},
		{urlSecond, "requests httpx aiohttp urllib3", `(\.\w*(Session|Client|session|Manager)(\(\))?)?`, "request stream"},
		{urlFirst, "urllib", `\.request`, "urlopen urlretrieve"},
		{urlFirst, "playwright", anyChain, "goto"},
	},
	ir.Go: {
		{words, "os/exec golang.org/x/sys/execabs github.com/codeskyblue/go-sh", "", "Command"},
		{wordsAfterOne, "os/exec golang.org/x/sys/execabs", "", "CommandContext"},
		{wordList, "syscall os", "", "Exec StartProcess"},
		{words, "github.com/go-cmd/cmd", "", "NewCmd"},
		{words, "github.com/magefile/mage/sh", "", "Run RunV Output"},
		{plainLine, "github.com/bitfield/script", anyChain, "Exec"},
		{shellLine, "golang.org/x/crypto/ssh", `.*Session(\(\))?`, "Run Start Output CombinedOutput"},
		{onePath, "os io/ioutil", "", "Open OpenFile Create ReadFile WriteFile ReadDir Remove RemoveAll Mkdir MkdirAll Chmod"},
		{twoPaths, "os", "", "Rename Symlink"},
		{urlFirst, "net/http", `(\.DefaultClient|\.Client)?`, "Get Head Post PostForm"},
		{urlSecond, "net/http", "", "NewRequest"},
		{urlThird, "net/http", "", "NewRequestWithContext"},
	},
}

type moduleKey struct {
	language ir.Language
	module   string
}

type sinkPattern struct {
	form    form
	members []string
	rest    func() *regexp.Regexp // what follows the module in an api
}

var sinksByModule = sync.OnceValue(func() map[moduleKey][]sinkPattern {
	index := map[moduleKey][]sinkPattern{}
	for language, rows := range sinks {
		for _, row := range rows {
			members := strings.Fields(row.members)
			rest := sync.OnceValue(func() *regexp.Regexp {
				endings := strings.NewReplacer(`\..`, "", "*", `\w+`).Replace(`\.` + strings.Join(members, `|\.`))
				return regexp.MustCompile("^" + row.via + "(" + endings + ")$")
			})
			for module := range strings.FieldsSeq(row.modules) {
				key := moduleKey{language, module}
				index[key] = append(index[key], sinkPattern{row.form, members, rest})
			}
		}
	}
	return index
})

func formOf(api string, language ir.Language) form {
	for end := range len(api) + 1 {
		if end < len(api) && api[end] != '.' && api[end] != '(' {
			continue
		}
		for _, p := range sinksByModule()[moduleKey{language, api[:end]}] {
			if p.rest().MatchString(api[end:]) {
				return p.form
			}
		}
	}
	return noSink
}

// sinksIn returns the sinks of a module that a file imports.
func sinksIn(module string, language ir.Language) []sinkPattern {
	if language == ir.Python {
		module, _, _ = strings.Cut(module, ".")
	}
	return sinksByModule()[moduleKey{language, strings.TrimPrefix(module, "node:")}]
}

// Models reports whether the rules know a library better than its source would tell them.
func Models(module string, language ir.Language) bool {
	top, _, _ := strings.Cut(module, ".")
	return sinksIn(module, language) != nil || IsMCP(module) || effectOf(module+".Quote") == quotes || effectOf(module+".Join") == quotes ||
		language == ir.Python && (isStandard(top, language) || top == "pydantic")
}

// isPathMethod reports whether a Python method of this name is pathlib's, whatever
// its object is seen to be: one that is made with / is seen as text.
func isPathMethod(name string) bool {
	return lists(pathMethods, name)
}

// mayLaunch reports whether a member of this name is looked at even in a project
// that has no tools.
func mayLaunch(name string) bool {
	for _, prefix := range []string{"exec", "Exec", "spawn", "command", "Command", "shell", "check_", "create_subprocess"} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	switch name {
	case "run", "sudo", "local", "call", "Popen", "system", "popen", "getoutput", "getstatusoutput", "StartProcess", "sync", "$", "default", "eval", "Function":
		return true
	}
	return false
}
