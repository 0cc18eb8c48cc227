package toolconfig

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
)

// A Manager is the layout of a version manager: it keeps versions in a root,
// and puts programs on PATH that choose among them.
type Manager struct {
	// onPath is the root's directory that is on PATH, and mark is something else
	// that the root has.
	onPath, mark string
	// Name, unless empty, is in the root's name, or else Variable names the root.
	Name, Variable string
	// Scripts says that the shims need a shell, its utilities and the program of that name.
	Scripts bool
	// Choosers are the variables that choose a version, as patterns.
	Choosers string
	// Files choose one too, in the home or in a directory above the project.
	Files string
	// Links are patterns of the installations and shims, which may be links out of the root.
	Links string
	// Secrets are patterns of the files in the root that may hold credentials.
	Secrets string
}

const (
	installedSecrets = "installs/node*/*/etc/npmrc installs/python/*/pip.conf plugins/*/.git/config"
	languageFiles    = ".python-version .ruby-version .node-version .go-version .java-version .perl-version .php-version .nvmrc"
)

var managers = []Manager{
	{
		Name: "mise", Variable: "MISE_DATA_DIR", onPath: "shims", mark: "installs", Links: "installs/*/* shims/*",
		Choosers: "MISE_*_VERSION MISE_ENV", Files: ".tool-versions " + languageFiles, Secrets: installedSecrets,
	},
	{
		Name: "asdf", Variable: "ASDF_DATA_DIR", onPath: "shims", mark: "installs", Links: "installs/*/*", Scripts: true,
		Choosers: "ASDF_*_VERSION", Files: ".tool-versions .asdfrc " + languageFiles, Secrets: installedSecrets,
	},
	{
		// pyenv, rbenv, nodenv, goenv, jenv and their kin, whose shims name their root.
		onPath: "shims", mark: "versions", Links: "versions/*", Scripts: true,
		Choosers: "*ENV_VERSION", Files: languageFiles, Secrets: "vars versions/*/etc/npmrc versions/*/pip.conf plugins/*/.git/config",
	},
	{Name: "volta", Variable: "VOLTA_HOME", onPath: "bin", mark: "tools", Choosers: "VOLTA_FEATURE_PNPM", Secrets: "hooks.json log tools/image/node/*/etc/npmrc"},
	{Name: "tfenv", Variable: "TFENV_ROOT", onPath: "bin", mark: "versions", Scripts: true, Choosers: "TFENV_TERRAFORM_VERSION", Files: ".terraform-version"},
	{Name: "elan", Variable: "ELAN_HOME", onPath: "bin", mark: "toolchains", Choosers: "ELAN_TOOLCHAIN", Files: "lean-toolchain"},
	{Name: "pixi", Variable: "PIXI_HOME", onPath: "bin", mark: "envs", Secrets: "config.toml manifests"},
}

// ManagerOf returns the version manager that put dir on PATH, and its root.
func ManagerOf(dir string) (_ *Manager, root string) {
	root, base := filepath.Dir(dir), filepath.Base(dir)
	for i, m := range managers {
		if base == m.onPath && (strings.Contains(filepath.Base(root), m.Name) || filepath.Clean(os.Getenv(m.Variable)) == root) && hostpath.IsDir(root+"/"+m.mark) {
			return &managers[i], root
		}
	}
	return nil, ""
}

// PackageManager returns what a directory's package.json pins, as NAME/VERSION, or "".
func PackageManager(dir string) string {
	var manifest struct{ PackageManager string }
	_ = json.Unmarshal([]byte(read(filepath.Join(dir, "package.json"))), &manifest)
	pin, _, _ := strings.Cut(manifest.PackageManager, "+") // a digest follows
	if pin = strings.Replace(pin, "@", "/", 1); !filepath.IsLocal(pin) {
		return ""
	}
	return pin
}
