package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/profiles"
	"github.com/spf13/pflag"
)

const module = "github.com/spawnguard/spawnguard/"

// eachSourceFile visits the product's Go files, by their paths from the top.
func eachSourceFile(t *testing.T, visit func(name string, file *ast.File)) {
	project, visited := os.DirFS("../.."), 0
	for _, top := range layers {
		err := fs.WalkDir(project, top, func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "/testdata/") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.SkipObjectResolution)
			if visited++; err == nil {
				visit(name, file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if visited == 0 {
		t.Fatal("found no source")
	}
}

// layers are in the order of docs/architecture.md.
var layers = []string{"cmd", "mcp", "guard", "profiles", "nsjail", "seccomp", "audit", "internal"}

func TestImportsPointDown(t *testing.T) {
	layerOf := func(name string) int { return slices.Index(layers, strings.Split(name, "/")[0]) }
	eachSourceFile(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			isPlan := strings.HasPrefix(name, "nsjail/internal/plan/")
			if ours && (layerOf(imported) < layerOf(name) || isPlan && slices.Contains([]string{"child", "launch"}, path.Base(imported))) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	})
}

func TestTheRunnerNamesNoFlagOrKey(t *testing.T) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(profiles.GrantFlags).Add(flags)
	names := []string{"policy", "stage", "learn", "report", "chdir"}
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	// A literal that is only a flag is an argument for another program.
	named := regexp.MustCompile(`[ (]--(` + strings.Join(names, "|") + `)\b|policy key|"(readOnly|mayRun|allowedHosts)\\?"`)
	eachSourceFile(t, func(name string, file *ast.File) {
		// Standing in for bubblewrap is a front end, with that program's options.
		if !strings.HasPrefix(name, "nsjail/") || strings.Contains(name, "bwrap") {
			return
		}
		for node := range ast.Preorder(file) {
			if text, ok := node.(*ast.BasicLit); ok && named.MatchString(strings.ReplaceAll(text.Value, "systemd-run --user", "")) {
				t.Errorf("%s: %s", name, text.Value)
			}
		}
	})
}
