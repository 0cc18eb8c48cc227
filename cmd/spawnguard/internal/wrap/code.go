package wrap

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// grantCode shares the server's own program, read-only. Directories among its
// arguments are not shared: what a server is told to serve is not a grant.
func (s *server) grantCode(g *grants) {
	if hasVariable(s.command+s.cwd) || (len(s.args) > 0 && hasVariable(s.args[0])) {
		g.notes = append(g.notes, "only the client can expand the variables in its paths: grant its code with --ro if it does not start")
	}
	if s.cwd != "" {
		g.read(s.locate("."))
	}
	if program := s.program(); program != "" {
		g.readProgram(program, strings.Contains(s.command, "/"))
	} else if !hasVariable(s.command) {
		g.notes = append(g.notes, s.command+" was not found, so none of its files are shared")
	}
	name := strings.TrimRight(filepath.Base(s.command), "0123456789.")
	if !slices.Contains([]string{"node", "npx", "tsx", "bun", "deno", "python", "uv", "ruby", "java", "sh", "bash"}, name) {
		return
	}
	for i, arg := range s.args {
		if name == "uv" && i > 0 && (s.args[i-1] == "--directory" || s.args[i-1] == "--project") {
			g.read(s.locate(arg))
			return
		}
		if isScript(s.locate(arg)) {
			g.readPackage(s.locate(arg))
			g.readPackage(hostpath.Real(s.locate(arg)))
			if !filepath.IsAbs(arg) && !g.covers(s.locate(".")) {
				g.notes = append(g.notes, "it starts in its own home: give "+arg+" as an absolute path")
			}
			return
		}
	}
}

// hasVariable knows ${NAME}, Gemini CLI's $NAME and opencode's {env:NAME}.
func hasVariable(path string) bool {
	return strings.Contains(path, "$") || strings.Contains(path, "{env:") || strings.Contains(path, "{file:")
}

// program returns the path of the server's command, or "".
func (s *server) program() string {
	candidates := []string{s.locate(s.command)}
	if !strings.Contains(s.command, "/") {
		candidates = nil
		for _, dir := range filepath.SplitList(cmp.Or(s.env["PATH"], os.Getenv("PATH"))) {
			candidates = append(candidates, filepath.Join(dir, s.command))
		}
	}
	for _, path := range candidates {
		if _, err := exec.LookPath(path); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// readProgram shares a program with its installation. One that was found on PATH
// needs less, since a sandbox sees the toolchains there.
func (g *grants) readProgram(path string, byPath bool) {
	for _, file := range slices.Compact([]string{path, hostpath.Real(path)}) {
		bin := filepath.Dir(file)
		prefix := filepath.Dir(bin)
		switch {
		case filepath.Base(bin) == "bin" && hostpath.Exists(prefix+"/pyvenv.cfg"):
			g.read(prefix)
		case file == path && !byPath:
		case filepath.Base(bin) == "bin" && hostpath.Exists(prefix+"/lib") && !strings.Contains(file, "/node_modules/"):
			g.read(bin)
			g.read(prefix + "/lib")
		case isScript(file) || strings.Contains(file, "/node_modules/"):
			g.readPackage(file)
		default:
			g.read(file)
		}
	}
}

// readPackage shares a script with what it may import: the node_modules that it
// lies in, or else its package and the node_modules above.
func (g *grants) readPackage(script string) {
	if above, _, found := strings.Cut(script, "/node_modules/"); found {
		g.read(above + "/node_modules")
		return
	}
	g.read(script)
	inPackage := false
	for dir := filepath.Dir(script); !hostpath.HoldsHome(hostpath.Real(dir)); dir = filepath.Dir(dir) {
		if !inPackage && (hostpath.Exists(dir+"/package.json") || hostpath.Exists(dir+"/pyproject.toml")) {
			inPackage = true
			g.read(dir)
		}
		if filepath.Ext(script) != ".py" {
			g.read(dir + "/node_modules")
		}
	}
}

func isScript(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() &&
		slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".rb", ".jar", ".sh"}, filepath.Ext(path))
}
