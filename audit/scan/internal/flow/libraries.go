package flow

import (
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// An effect says how a library function's result relates to its inputs.
type effect uint8

const (
	notKnown     effect = iota // it may hold any of them, and anything else
	keeps                      // it is the first, or the receiver
	keepsLast                  // it is the last
	makesMap                   // it maps the keys of a list of pairs to their values
	loads                      // it is the module that they name
	cleans                     // it is a number, or as harmless
	quotes                     // it is them, quoted for a shell
	doubleQuotes               // it is them between double quotes, where a shell still expands
	rewrites                   // it is text made of them alone
	fetches                    // it comes from elsewhere, such as a file that they name
	prints                     // it is the output of the command that they are
	measures                   // it tells something about the machine, whatever it is given
	picks                      // it is an item of the receiver
	pairs                      // it lists the receiver's keys and values
	joins                      // it lists the items of them all
)

func effectOf(api string) effect {
	switch api {
	case "promisify", "util.promisify", "bluebird.promisify", "pify", "es6-promisify.promisify",
		"Object.freeze", "Array.from", "Promise.resolve", "Promise.all", "structuredClone", "Set", "String", "RegExp",
		"which", "which.sync",
		"str", "list", "tuple", "set", "frozenset", "dict", "sorted", "reversed", "copy.copy", "copy.deepcopy",
		"shutil.which", "re.compile", "os.fspath",
		"string", "os/exec.LookPath", "regexp.MustCompile", "slices.Clone":
		return keeps
	case "typing.cast", "filter":
		return keepsLast
	case "Map":
		return makesMap
	case "require", "module.createRequire()":
		return loads
	case "Number", "parseInt", "parseFloat", "BigInt", "Boolean", "Date.now", "crypto.randomUUID", "uuid.v4",
		"len", "round", "time.time", "os.getpid", "os.getuid", "uuid.uuid4", "secrets.token_hex",
		"os.Getpid", "os.Getuid", "encoding/hex.EncodeToString",
		"strconv.Atoi", "strconv.Itoa", "strconv.ParseInt", "strconv.ParseUint", "strconv.ParseFloat", "strconv.ParseBool",
		"strconv.FormatInt", "strconv.FormatUint", "strconv.FormatFloat", "strconv.FormatBool":
		return cleans
	case "shell-quote.quote", "shell-quote/quote", "shell-escape", "shlex.quote", "shlex.join", "pipes.quote",
		"shescape.quote", "shescape.quoteAll", "shescape.Shescape().quote", "shescape.Shescape().quoteAll",
		"github.com/alessio/shellescape.Quote", "github.com/alessio/shellescape.QuoteCommand",
		"al.essio.dev/pkg/shellescape.Quote", "al.essio.dev/pkg/shellescape.QuoteCommand",
		"github.com/kballard/go-shellquote.Join":
		return quotes
	case "JSON.stringify", "json.dumps", "repr", "strconv.Quote":
		return doubleQuotes
	case "util.format", "encodeURIComponent", "url.fileURLToPath", "shlex.split", "textwrap.dedent", "re.sub", "pathlib.Path", "min", "max",
		"fmt.Sprint", "fmt.Sprintln":
		return rewrites
	case "fetch", "open", "os.getenv", "os.Getenv", "os.ReadFile":
		return fetches
	case "os.popen", "zx.$", "zx.$()":
		return prints
	}
	if strings.Contains(api, "()") { // a method of what a library returned
		return notKnown
	}
	module, name, _ := strings.Cut(api, ".")
	switch module {
	case "Math", "Number", "math":
		return cleans
	case "path", "path/filepath", "strings":
		if strings.HasPrefix(name, "New") || strings.HasPrefix(name, "Builder") {
			return notKnown
		}
		return rewrites
	case "os":
		if strings.HasPrefix(name, "path.") {
			return rewrites
		}
	case "child_process", "execa", "subprocess", "os/exec":
		return prints
	case "axios", "requests", "httpx":
		return fetches
	case "fs", "fs/promises":
		if !strings.Contains(name, "realpath") && !strings.Contains(name, "mkdtemp") {
			return fetches
		}
	}
	if ir.IsGoNumber(api) { // Python's int, float and bool too
		return cleans
	}
	return notKnown
}

func effectOfMethod(name string) effect {
	switch name {
	case "toFixed", "indexOf", "lastIndexOf", "includes", "startsWith", "endsWith", "getTime", "toISOString", "digest", "hexdigest",
		"GetInt", "GetFloat", "GetBool", "RequireInt", "RequireFloat", "RequireBool", "Unix", "UnixNano":
		return cleans
	case "filter", "sort", "reverse", "values", "copy", "catch", "finally", "toString", "String", "GetArguments":
		return keeps
	case "address", "getsockname", "Addr":
		return measures
	case "get", "pop", "shift", "at", "find", "findLast":
		return picks
	case "items", "entries":
		return pairs
	case "concat", "slice", "flat":
		return joins
	case "join", "split", "trim", "trimStart", "trimEnd", "replace", "replaceAll", "substring", "substr", "repeat",
		"toLowerCase", "toUpperCase", "toLocaleLowerCase", "toLocaleUpperCase", "padStart", "padEnd", "normalize",
		"strip", "lstrip", "rstrip", "lower", "upper", "title", "capitalize", "casefold", "swapcase", "zfill", "ljust", "rjust", "removeprefix", "removesuffix",
		"format", "encode", "decode", "splitlines", "sub", "ReplaceAllString":
		return rewrites
	}
	return notKnown
}

// isBuiltinMethod reports whether a method of this name, on a value of unknown
// type, is more likely the language's or a library's than the project's.
func isBuiltinMethod(name string) bool {
	switch name {
	case "exec", "Exec", "test", "match", "push", "add", "set", "has", "delete", "keys", "map", "forEach", "then", "call", "apply", "bind",
		"on", "once", "emit", "write", "end", "log", "error", "warn", "info", "debug", "parse", "next", "resolve", "close",
		"append", "extend", "update", "read", "open", "constructor", "__init__", "Write", "Read", "Close", "Error":
		return true
	}
	return effectOfMethod(name) != notKnown
}

// isFixed reports whether a library's value is settled by the installation.
func isFixed(api string) bool {
	switch api {
	case "process.execPath", "process.pid", "process.platform", "process.arch", "__dirname", "__filename", "os.EOL", "path.sep",
		"sys.executable", "sys.platform", "os.sep", "os.devnull", "__file__", "runtime.GOOS", "runtime.GOARCH":
		return true
	}
	return false
}

func isLocalNumber(member string) bool {
	return lists("pid ppid Pid port exitCode returncode Process", member)
}

// isEntrance reports whether a library's value is what someone else sent.
func isEntrance(api string) bool {
	for prefix := range strings.FieldsSeq(`process.stdin readline sys.stdin input( os.Stdin flask.request socket.socket( net.Dial net.Listen
		net.connect net.createConnection location document`) {
		if strings.HasPrefix(api, prefix) {
			return true
		}
	}
	return false
}

// isStandard reports whether a module or a global comes with the language.
func isStandard(module string, language ir.Language) bool {
	switch language {
	case ir.JavaScript:
		module, _, _ = strings.Cut(module, "/")
		return lists(`process os path fs url util crypto module child_process net http https events buffer stream timers worker_threads zlib
			require import Array Boolean Buffer Bun Date Deno Error JSON Map Math Number Object Promise Reflect RegExp Set String Symbol TextDecoder
			URL URLSearchParams WeakMap console decodeURIComponent encodeURI globalThis global undefined NaN Infinity atob btoa __dirname __filename`, module)
	case ir.Python:
		return lists(`os sys subprocess asyncio shlex shutil re pathlib tempfile platform json time datetime argparse configparser tomllib getpass glob
			socket uuid random secrets hashlib base64 io importlib sysconfig site string itertools functools collections typing
			open str bytes list dict set tuple range enumerate zip next iter min max sum map filter sorted type vars getattr __name__`, module)
	}
	return !strings.Contains(module, ".") && !lists("github golang gopkg google go al", module)
}

// isLocalLibrary reports whether a library only reads configuration or looks at the machine.
func isLocalLibrary(module string) bool {
	module, _, _ = strings.Cut(module, "/")
	return lists(`dotenv commander yargs minimist meow arg env-paths which tmp tmp-promise temp tempy get-port detect-port portfinder find-up glob fast-glob yaml js-yaml toml
		click typer platformdirs psutil pydantic_settings`, module)
}

// IsMCP reports whether a module is part of an SDK for MCP.
func IsMCP(module string) bool {
	top, _, _ := strings.Cut(module, ".")
	return top == "mcp" || top == "fastmcp" || strings.Contains(module, "modelcontextprotocol/") || strings.Contains(module, "/mcp-go/")
}
