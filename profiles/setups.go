package profiles

import (
	"cmp"
	"embed"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

const (
	setupsName       = "setups"
	setupNamePattern = `^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`
	// maxIncluded bounds the work, since a set-up can be reached by many routes.
	maxIncluded = 256
)

//go:embed setups/*.json
var builtInSetups embed.FS

// A Setup is a [Grant] with a name.
type Setup struct {
	Name string
	// File is empty for one that is built in.
	File string
	Text []byte
}

func parseSetupName(name string) (string, error) { return name, checkName("a set-up", name) }

func checkName(what, name string) error {
	if valid, _ := regexp.MatchString(setupNamePattern, name); !valid {
		return fmt.Errorf("%.80q cannot name %s: use up to 64 letters, digits, dots, dashes and underscores, from a letter or digit", name, what)
	}
	return nil
}

func setupFile(name string) string { return hostpath.Config(setupsName, name+".json") }

// FindSetup returns the user's own set-up of that name, or else the built-in one.
func FindSetup(name string) (Setup, error) {
	if _, err := parseSetupName(name); err != nil {
		return Setup{}, err
	}
	if file := setupFile(name); hostpath.Present(file) {
		text, err := jsonc.ReadFile(file, maxFileMiB)
		return Setup{name, file, text}, err
	}
	text, err := builtInSetups.ReadFile(setupsName + "/" + name + ".json")
	if err != nil {
		return Setup{}, fmt.Errorf("there is no set-up %q; there are %s", name, strings.Join(SetupNames(), ", "))
	}
	return Setup{Name: name, Text: text}, nil
}

// SetupNames returns the names of the user's set-ups and the built-in ones.
func SetupNames() (names []string) {
	own, _ := os.ReadDir(hostpath.Config(setupsName))
	builtIn, _ := builtInSetups.ReadDir(setupsName)
	for _, entry := range append(own, builtIn...) {
		name, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if _, err := parseSetupName(name); isJSON && err == nil {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// SaveSetup stores g under a name, unless a later run could not use it.
func SaveSetup(name string, g Grant) (Setup, error) {
	if _, err := parseSetupName(name); err != nil {
		return Setup{}, err
	}
	setup := Setup{name, setupFile(name), FormatGrant(g, fmt.Sprint(`"version":`, fileVersion))}
	if _, err := new(inclusion).read(setup, nil); err != nil {
		return Setup{}, err
	}
	return setup, hostpath.WriteConfig(setup.File, setup.Text)
}

// Include returns g merged onto the set-ups that it names, and that they name.
// Their relative paths start at dir, or else at the working directory.
func Include(g Grant, dir string) (Grant, error) {
	return (&inclusion{dir: dir}).into(g, nil)
}

type inclusion struct {
	dir   string
	count int
}

// into is given the chain of set-ups that led to g.
func (in *inclusion) into(g Grant, chain []string) (Grant, error) {
	if g.with == nil {
		return g, nil
	}
	var layers []Grant
	for _, name := range g.with {
		if start := slices.Index(chain, name); start >= 0 {
			return Grant{}, fmt.Errorf("set-ups name each other in a loop: %s with %s", strings.Join(chain[start:], " with "), name)
		}
		if in.count++; in.count > maxIncluded {
			return Grant{}, fmt.Errorf("more than the limit of %d set-ups are included", maxIncluded)
		}
		setup, err := FindSetup(name)
		if err != nil && g.from.name != "" {
			return Grant{}, fmt.Errorf("%w (named by %s)", err, g.from.name)
		} else if err != nil {
			return Grant{}, err
		}
		layer, err := in.read(setup, chain)
		if err != nil {
			return Grant{}, err
		}
		layers = append(layers, layer)
	}
	g.with = nil
	merged := Merge(append(layers, g)...)
	merged.from = g.from
	return merged, nil
}

func (in *inclusion) read(setup Setup, chain []string) (Grant, error) {
	g, err := ParseGrant(cmp.Or(setup.File, setup.Name), setup.Text, in.dir)
	if err != nil {
		return Grant{}, err
	}
	g.from.name = "the set-up " + setup.Name
	return in.into(g, append(slices.Clip(chain), setup.Name))
}
