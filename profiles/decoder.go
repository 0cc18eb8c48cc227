package profiles

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// maxExactNumber is the highest integer that every JSON reader keeps exactly.
const maxExactNumber = 1 << 53

// A decoder turns a policy file's values into checked Go values. It keeps the
// first error, and what it returns after that means nothing.
type decoder struct {
	document *jsonc.Document
	base     string // of relative paths
	policy   *Policy
	shared   []sharedPath
	err      error
}

// A value is a JSON value and the key that it, or its list, stands under.
type value struct {
	*hujson.Value
	key string
}

// A key is a name that an object may have, and what to do with its value.
type key struct {
	name string
	read func(value)
}

type sharedPath struct {
	path string
	at   value
}

func (d *decoder) fail(v value, format string, args ...any) {
	if d.err == nil {
		d.err = d.document.Errorf(v.Value, "%q %w", v.key, fmt.Errorf(format, args...))
	}
}

func (d *decoder) failWith(v value, err error) {
	if d.err == nil && err != nil {
		d.err = d.document.Errorf(v.Value, "%q: %w", v.key, err)
	}
}

// members yields an object's names and values until there is an error.
func (d *decoder) members(v *hujson.Value, what string) iter.Seq2[*hujson.Value, value] {
	return func(yield func(*hujson.Value, value) bool) {
		object, ok := v.Value.(*hujson.Object)
		if !ok && d.err == nil {
			d.err = d.document.Errorf(v, "%s must be an object, in { }", what)
		}
		for i := 0; d.err == nil && i < len(object.Members); i++ {
			member := &object.Members[i]
			name, _ := jsonc.String(&member.Name)
			if !yield(&member.Name, value{&member.Value, name}) {
				return
			}
		}
	}
}

// object reads an object by its keys. Names that start with _ are notes, as in
// mac-shell-mcp's sample file.
func (d *decoder) object(v *hujson.Value, what string, keys []key) {
	var seen []string
	for name, member := range d.members(v, what) {
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == member.key })
		switch {
		case strings.HasPrefix(member.key, "_"):
		case slices.Contains(seen, member.key):
			d.fail(value{name, member.key}, "appears twice")
		case i >= 0:
			seen = append(seen, member.key)
			keys[i].read(member)
		case d.policy.Source == MacShell:
			d.warn(name, "unknown key %q is ignored", member.key)
		default:
			d.err = d.document.Errorf(name, "unknown key %.80q in %s; %s", member.key, what, suggestKey(member.key, keys))
		}
	}
}

// maxWarnings keeps a file of nothing but unknown keys quick to read.
const maxWarnings = 20

func (d *decoder) warn(at *hujson.Value, format string, args ...any) {
	if len(d.policy.Warnings) < maxWarnings {
		d.policy.Warnings = append(d.policy.Warnings, d.document.Errorf(at, format, args...).Error())
	}
}

func suggestKey(name string, keys []key) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "", "s", "", "ed", "")
	var names []string
	for _, k := range keys {
		if fold.Replace(strings.ToLower(k.name)) == fold.Replace(strings.ToLower(name)) {
			return fmt.Sprintf("did you mean %q?", k.name)
		}
		names = append(names, k.name)
	}
	slices.Sort(names)
	return "the keys are " + strings.Join(names, ", ")
}

// list reads each element with read, and leaves out those that it gives as "".
// The result is not nil.
func (d *decoder) list(v value, read func(value) string) []string {
	items := []string{}
	array, ok := v.Value.Value.(*hujson.Array)
	if !ok {
		d.fail(v, "must be a list of strings, in [ ]")
	}
	for i := 0; d.err == nil && i < len(array.Elements); i++ {
		element := value{&array.Elements[i], v.key}
		if _, ok := jsonc.String(element.Value); !ok {
			d.fail(element, "must have only strings")
		} else if item := read(element); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (d *decoder) text(v value) string {
	text, ok := jsonc.String(v.Value)
	if !ok {
		d.fail(v, "must be a string")
	} else if strings.ContainsRune(text, 0) {
		d.fail(v, "cannot hold a NUL character")
	}
	return text
}

func (d *decoder) name(v value) string {
	name := d.text(v)
	if name == "" || name != strings.TrimSpace(name) {
		d.fail(v, "has %q, which is empty or starts or ends with a space", name)
	}
	return name
}

func oneOf[T ~string](d *decoder, v value, choices ...T) T {
	choice := T(d.text(v))
	if !slices.Contains(choices, choice) {
		d.fail(v, "is %.80q; use one of %q", choice, choices)
	}
	return choice
}

func (d *decoder) positive(v value, limit int64) int64 {
	number := 0.0
	if literal, ok := v.Value.Value.(hujson.Literal); ok && literal.Kind() == '0' {
		number = literal.Float()
	}
	if number < 1 || number > float64(limit) || number != math.Trunc(number) {
		d.fail(v, "must be a whole number from 1 to %d, without quotes", limit)
	}
	return int64(number)
}

func (d *decoder) path(v value) string {
	path, err := absolute(d.text(v), d.base)
	d.failWith(v, err)
	return path
}

func (d *decoder) existingPath(v value) string {
	path := d.path(v)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		d.fail(v, "names %s, which does not exist", path)
	} else {
		d.failWith(v, err)
	}
	return path
}

func (d *decoder) sharedPath(v value) string {
	path := d.existingPath(v)
	d.shared = append(d.shared, sharedPath{path, v})
	return path
}

func (d *decoder) root(v value) string {
	path := d.path(v)
	if d.err == nil && d.policy.Source == MacShell && !hostpath.Exists(path) {
		d.warn(v.Value, "root %s does not exist and is left out", path)
		return ""
	}
	root, err := resolveRoot(path, d.base)
	d.failWith(v, err)
	d.shared = append(d.shared, sharedPath{path, v})
	return root
}

func (d *decoder) refuseSteeredPaths() {
	if d.err != nil {
		return
	}
	workspace := d.policy.workspace()
	for _, shared := range d.shared {
		d.failWith(shared.at, checkNotSteered(shared.path, workspace))
	}
}

// program keeps a name, and makes a path absolute.
func (d *decoder) program(v value) string {
	if name := d.name(v); !strings.Contains(name, "/") {
		return name
	}
	return d.path(v)
}

func (d *decoder) pattern(v value) string {
	pattern := d.text(v)
	if pattern == "" {
		d.fail(v, "has an empty pattern, which would match any argument")
	}
	_, err := CompilePattern(pattern)
	d.failWith(v, err)
	return pattern
}

func (d *decoder) glob(v value) string {
	glob := d.name(v)
	if strings.HasPrefix(glob, "~/") {
		glob = d.path(v)
	}
	if !doublestar.ValidatePattern(glob) {
		d.fail(v, "is not a valid glob: %s", glob)
	}
	return glob
}

func (d *decoder) variable(v value) string {
	entry := d.text(v)
	if name, _, _ := strings.Cut(entry, "="); name == "" || strings.ContainsAny(name, " \t\r\n") {
		d.fail(v, "takes NAME or NAME=VALUE, not %.80q", name)
	}
	return entry
}

func (d *decoder) host(v value) string {
	host := d.text(v)
	d.failWith(v, checkHost(host))
	return host
}

func checkHost(host string) error {
	if host == "" || strings.ContainsAny(host, "/@, \t\r\n") {
		return fmt.Errorf("%.80q is not HOST or HOST:PORT", host)
	}
	return nil
}
