package scan_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/spawnguard/spawnguard/audit/scan"
	"github.com/spawnguard/spawnguard/audit/scan/report"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func filesOf(problems []report.Problem) (names []string) {
	for _, problem := range problems {
		names = append(names, problem.File)
	}
	slices.Sort(names)
	return names
}

func TestSyntaxErrorLeavesTheRestScanned(t *testing.T) {
	for _, language := range []struct {
		name, call, rule string
		faults           []string
	}{
		{"a.js", "function f%d(x) { exec(x); }", "exec_dynamic_string", []string{
			"const = ;", "function broken( {", "let s = 'open;", "if (x {", "}}}", "foo(1, 2", "const o = { a: ;", "@@@ ###", "<<<<<<< HEAD", "class {", "let a = [1,",
		}},
		{"a.ts", "export function f%d(x: string) { exec(x); }", "exec_dynamic_string", []string{
			"const = ;", "function broken( {", "let s: = 3;", "interface A {", "foo(1, 2", "}}}", "type A = <", "import { a from 'b';",
		}},
		{"a.py", "def f%d(x): import os; os.system(x)", "exec_dynamic_string", []string{
			"def broken(:", "x = = 1", "foo(1, 2", "if x", "s = 'open", "class", "   )", "a = [1,",
		}},
		{"a.go", `func f%d(x string) { exec.Command("sh", "-c", x) }`, "shell_c_dynamic_script", []string{
			"func broken( {", "func g() { if x {", "var = ", "}}}", "func g() { foo(1, }", `var s = "open`,
		}},
	} {
		header := map[string]string{"a.go": `package p; import "os/exec"`}[language.name]
		for _, fault := range language.faults {
			t.Run(language.name+" "+fault, func(t *testing.T) {
				lines := []string{header, fmt.Sprintf(language.call, 1), fault, fmt.Sprintf(language.call, 2), fmt.Sprintf(language.call, 3), ""}
				result := scanFiles(t, files{language.name: strings.Join(lines, "\n"), "b.js": "exec(x)"})
				at := func(line int) string { return fmt.Sprintf("%s:%d %s", language.name, line, language.rule) }
				expect(t, result, at(2), at(4), at(5), "b.js:1 exec_dynamic_string")
				if len(result.Errors) != 1 || result.Errors[0].File != language.name || !strings.Contains(result.Errors[0].Message, "syntax error at line") {
					t.Errorf("errors = %v", result.Errors)
				}
			})
		}
	}
}

func TestDeepAndLongInput(t *testing.T) {
	const depth = 10_000
	nest := func(open, inner, shut string) string {
		return strings.Repeat(open, depth) + inner + strings.Repeat(shut, depth)
	}
	doubling := "const f0 = a => a;"
	for i := range 100 {
		doubling += fmt.Sprintf("const f%d = a => f%d(a) + f%[2]d(a);", i+1, i)
	}
	for name, text := range map[string]string{
		"parentheses.js": "exec(" + nest("(", "x", ")") + ")",
		"spreads.js":     `spawn("a",` + nest("[...", "x", "]") + ")",
		"blocks.js":      nest("{", "exec(x)", "}"),
		"functions.js":   nest("a=>", "exec(x)", ""),
		"templates.js":   "exec(" + nest("`${", "x", "}`") + ")",
		"chain.js":       "exec(" + nest("", "x", ".a()") + ")",
		"appends.js":     nest("c+=x;", "exec(c)", ""),
		"doubling.js":    doubling + "exec(f100(x))",
		"cycles.js":      "class A extends A {}; new A().x(); var a = b, b = a; a(); let s = [...s]; var k = o[k]; exec(k + s)",
		"types.ts":       "exec(x as " + nest("A<", "b", ">") + ")",
		"lists.py":       "import os; os.system(" + nest("[", "x", "]") + ")",
		"blocks.go":      `package p; import "os/exec"; func f() ` + nest("{", `exec.Command("sh", "-c", x)`, "}"),
	} {
		t.Run(name, func(t *testing.T) {
			if result := scanFiles(t, files{name: text}); len(result.Findings) != 1 || len(result.Errors) > 0 {
				t.Errorf("findings %v, errors %v", brief(result), result.Errors)
			}
		})
	}
	t.Run("past the limit", func(t *testing.T) {
		result := scanFiles(t, files{"a.js": strings.Repeat("(", 60_000) + "x" + strings.Repeat(")", 60_000) + ";\nexec(y)"})
		expect(t, result, "a.js:2 exec_dynamic_string")
		if len(result.Errors) != 1 || !strings.Contains(result.Errors[0].Message, "nesting deeper than 50000") {
			t.Errorf("errors = %v", result.Errors)
		}
	})
}

func TestLargeServerIsFollowedToItsEnd(t *testing.T) {
	const count = 400
	text := "function run(command) { exec(command) }\nconst tools = [\n"
	var want []string
	for i := range count {
		text += fmt.Sprintf("{ name: 't%d', handler: (args) => run('t ' + args.a) },\n", i)
		want = append(want, fmt.Sprintf("a.js:%d exec_dynamic_string!", i+3))
	}
	text += "];\nserver.setRequestHandler(CallToolRequestSchema, ({ params }) => tools.find((t) => t.name === params.name).handler(params.arguments));"
	expect(t, scanFiles(t, files{"a.js": text}), want...)
}

func TestOddFiles(t *testing.T) {
	outside := write(t, files{"secret.js": "exec(x)"})
	dir := write(t, files{"src/a.js": "exec(x)", "big.js": "exec(x)" + strings.Repeat(" ", scan.DefaultMaxFileSize), "dir.js/b.js": "exec(x)"})
	in := func(name string) string { return filepath.Join(dir, name) }
	must(t, syscall.Mkfifo(in("pipe.js"), 0o644), syscall.Mkfifo(in("tsconfig.json"), 0o644),
		os.Symlink("..", in("src/up")), os.Symlink("loop.js", in("loop.js")), os.Symlink("src/a.js", in("alias.js")),
		os.Symlink("pipe.js", in("piped.js")), os.Symlink(outside, in("out")))

	result := scanDir(t, dir, scan.Options{SeverityFloor: report.High})
	expect(t, result, "src/a.js:1 exec_dynamic_string", "dir.js/b.js:1 exec_dynamic_string")
	skipped := []string{"big.js", "loop.js", "out", "pipe.js", "piped.js"}
	if got := filesOf(result.Skipped); !slices.Equal(got, skipped) || result.Summary.FilesSkipped != 5 || result.Summary.FilesScanned != 2 || len(result.Errors) > 0 {
		t.Errorf("skipped %v, summary %+v, errors %v", got, result.Summary, result.Errors)
	}
	if why := result.Skipped[0].Message; !strings.Contains(why, "--max-file-size 3M") {
		t.Errorf("big.js: %s", why)
	}
	if got := brief(scanDir(t, dir, scan.Options{MaxFileSize: 3 << 20})); !slices.Contains(got, "big.js:1 exec_dynamic_string") {
		t.Errorf("with a higher limit: %v", got)
	}

	named, err := scan.Scan(t.Context(), []string{in("pipe.js"), in("missing"), in("src/a.js"), in("src")}, scan.Options{RelativeTo: dir, SeverityFloor: report.High})
	must(t, err)
	if got := filesOf(named.Errors); !slices.Equal(got, []string{"missing", "pipe.js"}) || len(named.Findings) != 1 {
		t.Errorf("errors %v, findings %v", named.Errors, brief(named))
	}
}

func TestWhatIsLeftOut(t *testing.T) {
	tree := files{"ignore": "\ufeff# generated\r\n*.gen.js\r\n\r\n/test/\r\n!keep.gen.js\r\n"}
	for name := range strings.FieldsSeq(`a.js a.txt .hidden.js .git/a.js coverage/a.js dist/a.js src/build/a.js node_modules/p/a.js
		src/a.gen.js src/keep.gen.js src/test/a.js test/a.js`) {
		tree[name] = "eval(x)"
	}
	dir := write(t, tree)
	for _, c := range []struct {
		options scan.Options
		want    string
	}{
		{scan.Options{}, "a.js src/a.gen.js src/keep.gen.js src/test/a.js test/a.js"},
		{scan.Options{All: true, Ignore: []string{"**/*.gen.js", "**/test/**"}}, "a.js dist/a.js node_modules/p/a.js src/build/a.js"},
		{scan.Options{Ignore: []string{"./src", "*.{js,ts}", "dist"}}, "test/a.js"},
		{scan.Options{IgnoreFile: filepath.Join(dir, "ignore")}, "a.js src/keep.gen.js src/test/a.js"},
	} {
		var got []string
		for _, finding := range scanDir(t, dir, c.options).Findings {
			got = append(got, finding.File)
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%+v scanned %v, want %s", c.options, got, c.want)
		}
	}
	for _, name := range []string{"a.txt", ".hidden.js", "dist"} {
		result, err := scan.Scan(t.Context(), []string{filepath.Join(dir, name)}, scan.Options{})
		if err != nil || len(result.Findings) != 1 {
			t.Errorf("%s, when named: %v, %v", name, brief(result), err)
		}
	}
}

func TestBuiltCodeIsScannedWhereItsSourceIsNot(t *testing.T) {
	for beside, want := range map[string]bool{
		"":                                       true,
		"package.json index.d.ts test/a.js":      true,
		"package.json bin/cli.js vite.config.ts": true,
		"package.json src/a.js":                  false,
		"package.json index.ts":                  false,
		"package.json .gitignore lib/a.js":       false,
		"server.py":                              false,
	} {
		tree := files{"dist/tools/build/a.js": "eval(x)"}
		for name := range strings.FieldsSeq(beside) {
			tree[name] = ""
		}
		if got := brief(scanFiles(t, tree)); (len(got) == 1) != want {
			t.Errorf("beside %q: %v", beside, got)
		}
	}
}

func TestGlobLimits(t *testing.T) {
	for want, globs := range map[string][]string{
		"":              append(slices.Repeat([]string{strings.Repeat("a", 1024)}, 126), strings.Repeat("[a]", 16), strings.Repeat(`\(`, 17)),
		"limit of 128":  slices.Repeat([]string{"a"}, 129),
		"limit of 1024": {strings.Repeat("😀", 513)},
		"limit of 16":   {strings.Repeat("{a}", 17)},
		"not closed":    {"[a"},
	} {
		_, err := scan.Scan(t.Context(), nil, scan.Options{Ignore: globs})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPositions(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("\n  eval(x)")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	long := strings.Repeat("é;", 3000)
	type place struct {
		line, column     int
		snippet, excerpt string
	}
	for text, want := range map[string]place{
		"\ufeffeval(x)":           {1, 0, "eval(x)", ""},
		"a\r\n\r\n\teval(x);\r\n": {3, 1, "\teval(x);", ""},
		"a;\rb;\reval(x)":         {3, 0, "eval(x)", ""},
		"'😀é';eval(x)":            {1, 6, "'😀é';eval(x)", ""},
		string(wide):              {2, 2, "  eval(x)", ""},
		"\n" + long + "eval(x)":   {2, 6000, string([]rune(long)[:197]) + "...", "eval(x)"},
	} {
		f := scanFiles(t, files{"a.js": text}).Findings
		if len(f) != 1 || (place{f[0].Line, f[0].Column, f[0].Snippet, f[0].Excerpt}) != want {
			t.Errorf("%.40q: %+v, want %+v", text, f, want)
		}
	}
}

func TestPathOfAToolArgument(t *testing.T) {
	result := scanFiles(t, files{
		"server.js": "import { log } from './git.js';\nserver.tool('log', ({ branch }) => {\n  log(branch);\n});",
		"git.js":    "const run = (line) => exec(line);\nexport function log(ref) {\n  const command = `git log ${ref}`;\n  run(command);\n}",
	})
	expect(t, result, "git.js:4 exec_dynamic_string!")
	var got []string
	for _, step := range result.Findings[0].Path {
		got = append(got, fmt.Sprintf("%s:%d %s", step.File, step.Line, step.Message))
	}
	want := []string{
		"server.js:2 branch comes from the tool call", "server.js:2 stored in branch", "server.js:3 passed to log",
		"git.js:3 stored in command", "git.js:4 passed to run", "git.js:1 reaches child_process.exec",
	}
	if sink := result.Findings[0].Sink; !slices.Equal(got, want) || *sink != (report.Location{File: "git.js", Line: 1, Column: 22}) {
		t.Errorf("path %q, sink %v", got, sink)
	}
}

func TestOptionRules(t *testing.T) {
	expect(t, scanDir(t, write(t, files{"a.js": `exec("ls");
execFileSync("ls", ["-l"], { timeout: 1 });
spawn("ls", [], {});
const limits = { "timeout": 1, maxBuffer };
execSync("ls", { ...limits });
execFile("ls", limits, () => {});
const run = (options) => exec("ls", options); run(limits);`}), scan.Options{}),
		"a.js:1 missing_timeout", "a.js:1 unbounded_buffer", "a.js:2 unbounded_buffer", "a.js:3 missing_timeout")
}

func TestResultsRepeat(t *testing.T) {
	for name, project := range fixtures(t) {
		dir := write(t, project)
		first := scanDir(t, dir, scan.Options{})
		for range 5 {
			if again := scanDir(t, dir, scan.Options{}); !reflect.DeepEqual(first.Findings, again.Findings) {
				t.Fatalf("%s gave different findings", name)
			}
		}
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := scan.Scan(ctx, []string{write(t, files{"a.js": ""})}, scan.Options{Progress: func(int, int) { cancel() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzScan(f *testing.F) {
	extensions := []string{".js", ".ts", ".py", ".go"}
	for _, project := range fixtures(f) {
		for name, text := range project {
			f.Add(uint8(max(slices.Index(extensions, filepath.Ext(name)), 0)), text)
		}
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, language uint8, text string) {
		path := filepath.Join(dir, "a"+extensions[language%4])
		must(t, os.WriteFile(path, []byte(text), 0o644))
		result, err := scan.Scan(t.Context(), []string{path}, scan.Options{})
		must(t, err)
		for _, problem := range result.Errors {
			if strings.Contains(problem.Message, "the scanner failed") {
				t.Error(problem.Message)
			}
		}
	})
}

// Damaged source makes trees with parts missing, which no front end may trip on.
func TestDamagedFixtures(t *testing.T) {
	token := regexp.MustCompile(`\w+|\s+|.`)
	projects := fixtures(t)
	for _, name := range slices.Sorted(maps.Keys(projects)) {
		random := rand.New(rand.NewPCG(1, 2))
		damaged := files{}
		for _, file := range slices.Sorted(maps.Keys(projects[name])) {
			for number := range *damagedCopies {
				tokens := token.FindAllString(projects[name][file], -1)
				for range len(tokens) / (10 + random.IntN(100)) {
					at, other := random.IntN(len(tokens)), random.IntN(len(tokens))
					tokens[at] = []string{"", tokens[other]}[random.IntN(2)]
				}
				damaged[fmt.Sprint(number, "/", file)] = strings.Join(tokens, "")
			}
		}
		for _, problem := range scanFiles(t, damaged).Errors {
			if !strings.HasPrefix(problem.Message, "syntax error") {
				t.Errorf("%s: %s: %s", name, problem.File, problem.Message)
			}
		}
	}
}

var damagedCopies = flag.Int("damaged-copies", 10, "how many damaged copies of each fixture to scan")

func TestSourceThatIsTooLargeStillHidesItsDist(t *testing.T) {
	dir := write(t, files{"server.js": "eval(something)", "dist/server.js": "eval(x)"})
	if got := scanDir(t, dir, scan.Options{MaxFileSize: 10}).Summary; got.FilesScanned != 0 || got.FilesSkipped != 1 {
		t.Errorf("%+v", got)
	}
}
