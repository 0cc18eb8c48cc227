package scan

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/flow"
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A place is what a file's path suggests of whose code it is.
type place uint8

const (
	inProject place = iota
	inTests
	namedAsTest // as pytest's are, but so may a server that runs tests be
	inVendor    // or in a virtual environment
	inNodeModules
)

// placeOf looks only at what is below root: what the user names is the project.
func placeOf(root, path string) place {
	if path == root {
		return inProject
	}
	found := inProject
	below := strings.Split(strings.TrimPrefix(path, root), "/")
	for _, dir := range below[:len(below)-1] {
		switch dir {
		case "node_modules":
			return inNodeModules
		case "vendor", "_vendor", "third_party", "site-packages":
			return inVendor
		case "test", "tests", "__tests__", "__mocks__", "testdata", "e2e", "benchmarks":
			found = inTests
		}
	}
	name := filepath.Base(path)
	switch stem := strings.TrimSuffix(name, filepath.Ext(name)); {
	case found == inTests, strings.HasSuffix(stem, ".test"), strings.HasSuffix(stem, ".spec"), strings.HasSuffix(name, "_test.go"), name == "conftest.py":
		return inTests
	case strings.HasSuffix(stem, "_test"), strings.HasPrefix(name, "test_") && strings.HasSuffix(name, ".py"):
		return namedAsTest
	}
	return inProject
}

// assignRoles says whose code each file is. A name is not enough to set one aside:
// the server must not load it either.
func (p *project) assignRoles(sources []*source) {
	unloaded := map[*ir.File]*source{}
	var loaded []*source
	for _, s := range sources {
		switch {
		case s.file == nil:
		case s.place == inTests, s.place == inVendor, s.place == namedAsTest && !isServer(s.file):
			s.file.Role, unloaded[s.file] = ir.Unloaded, s
		default:
			loaded = append(loaded, s)
		}
	}
	for ; len(loaded) > 0; loaded = loaded[1:] {
		s := loaded[0]
		switch {
		case s.place == inVendor:
			s.file.Role = ir.Dependency
		case s.place == inNodeModules, s.file.Language == ir.JavaScript && isBundle(s.text):
			s.file.Role = ir.Bundle
		default:
			s.file.Role = ir.Own
		}
		for i := 0; i < len(s.file.Imports) && len(unloaded) > 0; i++ {
			for _, file := range p.resolve(s.file, s.file.Imports[i]) {
				if next := unloaded[file]; next != nil {
					delete(unloaded, file)
					loaded = append(loaded, next)
				}
			}
		}
	}
}

func isServer(file *ir.File) bool {
	isFramework := func(module string) bool { return module == "pytest" || module == "unittest" || module == "node:test" }
	return slices.ContainsFunc(file.Imports, flow.IsMCP) && !slices.ContainsFunc(file.Imports, isFramework)
}

// isBundle reports whether JavaScript is minified, or has the marks that bundlers
// leave where they put libraries in.
func isBundle(text string) bool {
	const minifiedLine = 250
	if len(text) > 40*minifiedLine && len(text) > minifiedLine*strings.Count(text, "\n") {
		return true
	}
	return strings.Contains(text, "__webpack_require__") || strings.Contains(text, "var __commonJS") || strings.Contains(text, "function getDefaultExportFromCjs") ||
		strings.Contains(text, "\n// node_modules/") || strings.Contains(text, "../node_modules/") && strings.Contains(text, "\n// ../") || strings.Contains(text, "\n//#region node_modules/")
}
