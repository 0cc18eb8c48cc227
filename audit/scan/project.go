package scan

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/modfile"

	"github.com/spawnguard/spawnguard/audit/scan/internal/flow"
	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// A project resolves imports among the scanned files.
type project struct {
	files     map[string]*ir.File
	goDirs    map[string][]*ir.File // without tests
	goModules map[string]string     // directory by module path
	pyDirs    map[string]bool       // directories with Python beneath them
	installed []string              // site-packages directories
	packages  map[string]bool       // whether a directory is the top of a package
	imports   sync.Map              // importKey to []*ir.File
	configs   sync.Map              // directory to *tsconfig
}

type importKey struct {
	from   *ir.File
	module string
}

func newProject(sources []*source) flow.Project {
	p := &project{
		packages: map[string]bool{}, files: map[string]*ir.File{}, goDirs: map[string][]*ir.File{},
		goModules: map[string]string{}, pyDirs: map[string]bool{},
	}
	var files []*ir.File
	goPackages, searched := map[[2]string][]*ir.File{}, map[string]bool{}
	for _, s := range sources {
		if s.file == nil {
			continue
		}
		files, p.files[s.path] = append(files, s.file), s.file
		dir := filepath.Dir(s.path)
		switch s.file.Language {
		case ir.Python:
			for ancestor := range ancestors(dir) {
				if filepath.Base(ancestor) == "site-packages" && !p.pyDirs[ancestor] {
					p.installed = append(p.installed, ancestor)
				}
				p.pyDirs[ancestor] = true
			}
		case ir.Go:
			key := [2]string{dir, s.goPackage}
			if goPackages[key] = append(goPackages[key], s.file); !strings.HasSuffix(s.path, "_test.go") {
				p.goDirs[dir] = append(p.goDirs[dir], s.file)
			}
			for ancestor := range ancestors(dir) {
				if !searched[ancestor] {
					searched[ancestor] = true
					if module := modfile.ModulePath(readConfig(filepath.Join(ancestor, "go.mod"))); module != "" {
						p.goModules[module] = ancestor
					}
				}
			}
		case ir.JavaScript:
		}
	}
	for _, files := range goPackages {
		ir.Link(files)
	}
	p.assignRoles(sources)
	return flow.Project{Files: files, Resolve: p.resolve, Unit: p.unitOf}
}

// ancestors yields dir and the directories above it.
func ancestors(dir string) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for yield(dir) && dir != "/" {
			dir = filepath.Dir(dir)
		}
	}
}

// readConfig returns a small regular file, or nothing.
func readConfig(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > DefaultMaxFileSize {
		return nil
	}
	text, _ := readText(path, info.Size())
	return []byte(text)
}

// unitOf returns the directory of the package that a file is part of, or "".
func (p *project) unitOf(file *ir.File) string {
	for dir := range ancestors(filepath.Dir(file.Path)) {
		isPackage, known := p.packages[dir]
		if !known {
			isPackage = filepath.Base(filepath.Dir(dir)) == "site-packages" ||
				slices.ContainsFunc([]string{"package.json", "go.mod", "pyproject.toml"}, func(manifest string) bool { return exists(dir, manifest) })
			p.packages[dir] = isPackage
		}
		if isPackage {
			return dir
		}
	}
	return ""
}

func (p *project) resolve(from *ir.File, module string) []*ir.File {
	key := importKey{from, module}
	if known, ok := p.imports.Load(key); ok {
		return known.([]*ir.File)
	}
	var files []*ir.File
	switch dir := filepath.Dir(from.Path); from.Language {
	case ir.JavaScript:
		files = p.javaScript(dir, module)
	case ir.Python:
		files = p.python(dir, module)
	case ir.Go:
		files = p.golang(dir, module)
	}
	p.imports.Store(key, files)
	return files
}

func (p *project) first(stem string, endings ...string) []*ir.File {
	for _, ending := range endings {
		if file := p.files[stem+ending]; file != nil {
			return []*ir.File{file}
		}
	}
	return nil
}

func (p *project) golang(dir, module string) (files []*ir.File) {
	for prefix := module; files == nil && prefix != "." && prefix != "/"; prefix = filepath.Dir(prefix) {
		if root, ok := p.goModules[prefix]; ok && prefix != "std" {
			files = p.goDirs[filepath.Join(root, strings.TrimPrefix(module, prefix))]
		}
	}
	if files != nil || flow.Models(module, ir.Go) {
		return files
	}
	for root := range ancestors(dir) {
		if files := p.goDirs[filepath.Join(root, "vendor", module)]; files != nil {
			return files
		}
	}
	return nil
}

// filesIn returns what an import by a computed name may load from a directory.
func (p *project) filesIn(dir string, language ir.Language) (files []*ir.File) {
	for path, file := range p.files {
		if filepath.Dir(path) == dir && file.Language == language && placeOf(dir, path) != inTests {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b *ir.File) int { return strings.Compare(a.Path, b.Path) })
	return files
}

func (p *project) javaScript(dir, module string) []*ir.File {
	candidates := []string{filepath.Join(dir, module)}
	if !strings.HasPrefix(module, ".") {
		candidates = p.tsconfigFor(dir).expand(module)
	}
	for _, path := range candidates {
		if filepath.Base(path) == ir.AnyKey {
			return p.filesIn(filepath.Dir(path), ir.JavaScript)
		}
		files := p.first(path, "", ".ts", ".tsx", ".js", ".jsx", ".mjs", ".cjs", "/index.ts", "/index.tsx", "/index.js", "/index.mjs", "/index.cjs")
		if extension := filepath.Ext(path); files == nil { // TypeScript imports a.ts as a.js
			typed := strings.Replace(extension, "js", "ts", 1)
			files = p.first(strings.TrimSuffix(path, extension), typed, typed+"x")
		}
		if files != nil {
			return files
		}
	}
	return nil
}

// python returns no files, but not nil, for a package that has no __init__.py.
func (p *project) python(dir, module string) []*ir.File {
	name := strings.TrimLeft(module, ".")
	in := func(root string) []*ir.File {
		path := filepath.Join(root, strings.ReplaceAll(name, ".", "/"))
		if filepath.Base(path) == ir.AnyKey {
			return p.filesIn(filepath.Dir(path), ir.Python)
		}
		files := p.first(path, "/__init__.py", ".py")
		if files == nil && p.pyDirs[path] {
			return []*ir.File{}
		}
		return files
	}
	if dots := len(module) - len(name); dots > 0 {
		return in(filepath.Join(dir, strings.Repeat("../", dots-1)))
	}
	// The rules are about these, even where their source is being scanned.
	isModelled := flow.Models(name, ir.Python)
	if top, _, _ := strings.Cut(name, "."); slices.Contains([]string{"os", "subprocess", "asyncio", "shlex", "shutil", "re", "sys"}, top) {
		return nil
	}
	var roots []string
	for root := range ancestors(dir) {
		if p.files[filepath.Join(root, "__init__.py")] == nil {
			roots = append(roots, root, filepath.Join(root, "src"))
		}
	}
	for _, root := range append(roots, p.installed...) {
		if files := in(root); files != nil && (!isModelled || !slices.Contains(p.installed, root)) {
			return files
		}
	}
	return nil
}

// A tsconfig holds the aliases that a tsconfig.json gives to import paths.
type tsconfig struct {
	dir             string
	CompilerOptions struct {
		BaseURL string              `json:"baseUrl"`
		Paths   map[string][]string `json:"paths"`
	} `json:"compilerOptions"`
}

func (p *project) tsconfigFor(dir string) *tsconfig {
	if known, ok := p.configs.Load(dir); ok {
		return known.(*tsconfig)
	}
	config := &tsconfig{dir: dir}
	if text := readConfig(filepath.Join(dir, "tsconfig.json")); text != nil {
		// If it cannot be read, its aliases count as libraries.
		if document, err := jsonc.Parse("tsconfig.json", text); err == nil {
			document.Root.Standardize()
			_ = json.Unmarshal(document.Bytes(), config)
		}
	} else if dir != "/" && filepath.Base(dir) != "node_modules" {
		config = p.tsconfigFor(filepath.Dir(dir))
	}
	p.configs.Store(dir, config)
	return config
}

// expand returns the paths that an import may stand for.
func (c *tsconfig) expand(module string) (paths []string) {
	options := c.CompilerOptions
	base := filepath.Join(c.dir, options.BaseURL)
	for _, alias := range slices.Backward(slices.Sorted(maps.Keys(options.Paths))) {
		prefix, suffix, isPattern := strings.Cut(alias, "*")
		rest, hasPrefix := strings.CutPrefix(module, prefix)
		if rest, hasSuffix := strings.CutSuffix(rest, suffix); hasPrefix && hasSuffix && (isPattern || rest == "") {
			for _, target := range options.Paths[alias] {
				paths = append(paths, filepath.Join(base, strings.Replace(target, "*", rest, 1)))
			}
		}
	}
	if options.BaseURL != "" {
		paths = append(paths, filepath.Join(base, module))
	}
	return paths
}
