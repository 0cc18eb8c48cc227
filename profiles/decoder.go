package profiles

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// maxExactNumber is the highest integer that every JSON reader keeps exactly.
const maxExactNumber = 1 << 53

// A decoder turns a file's values into checked Go values. It keeps the
// first error, and what it returns after that means nothing.
type decoder struct {
	document *jsonc.Document
	reading
	policy   *Policy
	warnings []string
	// tolerant warns of unknown keys and missing roots, as mac-shell-mcp does.
	tolerant bool
	// paths are those that were shared.
	paths []pathAt
	err   error
}

// A value is a JSON value and the key that it, or its list, stands under.
type value struct {
	*hujson.Value
	key string
}

// A key is a name that an object may have, and what to do with its value.
type key struct {
	name, help string
	schema     schema
	read       func(value)
}

type pathAt struct {
	path string
	at   value
}

// newDecoder checks the version first: a later release's keys are no typing mistakes.
func newDecoder(name string, data []byte, base string, tolerant bool) (*decoder, error) {
	document, err := jsonc.Parse(name, data)
	if err != nil {
		return nil, err
	}
	d := &decoder{document: document, reading: reading{base: base}, tolerant: tolerant}
	if version := document.Root.Find("/version"); version != nil && !tolerant {
		if number := d.positive(value{version, "version"}, math.MaxInt32); number != fileVersion {
			d.fail(value{version, "version"}, "is %d, and this release reads version %d", number, fileVersion)
		}
	}
	return d, d.err
}

func (d *decoder) fail(v value, format string, args ...any) {
	if d.err == nil {
		d.err = d.document.Errorf(v.Value, "%q %w", v.key, fmt.Errorf(format, args...))
	}
}

// failWith puts the key in place of an "it" that starts the error.
func (d *decoder) failWith(v value, err error) {
	if err == nil {
		return
	}
	if rest, ofKey := strings.CutPrefix(err.Error(), "it "); ofKey {
		d.fail(v, "%s", rest)
	} else if d.err == nil {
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
		case d.tolerant:
			d.warnAt(name, "unknown key %q is ignored", member.key)
		default:
			d.err = d.document.Errorf(name, "unknown key %.80q in %s; %s", member.key, what, suggestKey(member.key, keys))
		}
	}
}

// maxWarnings keeps a file of nothing but unknown keys quick to read.
const maxWarnings = 20

func (d *decoder) warnAt(at *hujson.Value, format string, args ...any) {
	if len(d.warnings) < maxWarnings {
		d.warnings = append(d.warnings, d.document.Errorf(at, format, args...).Error())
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
	d.each(v, "string", func(element value) {
		if item := read(element); item != "" {
			items = append(items, item)
		}
	})
	return items
}

// each reads the elements of a list of strings or of integers.
func (d *decoder) each(v value, of string, read func(value)) {
	array, ok := v.Value.Value.(*hujson.Array)
	if !ok {
		d.fail(v, "must be a list of %ss, in [ ]", of)
	}
	for i := 0; d.err == nil && i < len(array.Elements); i++ {
		element := value{&array.Elements[i], v.key}
		if _, isText := jsonc.String(element.Value); isText != (of == "string") {
			d.fail(element, "must have only %ss", of)
		} else {
			read(element)
		}
	}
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

// keyOf is a key with one value of some kind.
func keyOf[T any](d *decoder, name string, k kind[T], into *T, help string) key {
	return key{name, help, k.schema, func(v value) {
		var err error
		*into, err = k.parse(d.scalar(v, k.spelling), &d.reading)
		d.failWith(v, err)
	}}
}

// scalar returns a value in the words of a flag.
func (d *decoder) scalar(v value, s spelling) string {
	literal, _ := v.Value.Value.(hujson.Literal)
	switch kind := literal.Kind(); {
	case s.inMilliseconds:
		return fmt.Sprint(d.positive(v, s.schema.Maximum), "ms")
	case s.schema.Type == "integer":
		return fmt.Sprint(d.positive(v, s.schema.Maximum))
	case kind == '0' && (s.schema.Type == "number" || s.schema.OneOf != nil):
		return strconv.FormatFloat(literal.Float(), 'f', -1, 64)
	case s.schema.Type == "boolean" && (kind == 't' || kind == 'f'):
		return string(literal)
	case s.schema.Type == "boolean", s.schema.Type == "number":
		d.fail(v, "must be a %s, without quotes", s.schema.Type)
	}
	return d.text(v)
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

func (d *decoder) root(v value) string {
	path := d.path(v)
	if d.err == nil && d.tolerant && !hostpath.Exists(path) {
		d.warnAt(v.Value, "root %s does not exist and is left out", path)
		return ""
	}
	root, err := resolveRoot(path, d.base)
	d.failWith(v, err)
	d.paths = append(d.paths, pathAt{path, v})
	return root
}

func (d *decoder) refuseSteeredPaths() {
	if d.err != nil {
		return
	}
	workspace := d.policy.workspace()
	for _, shared := range d.paths {
		d.failWith(shared.at, checkNotSteered(shared.path, workspace))
	}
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
