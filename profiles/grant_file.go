package profiles

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/jsonc"
)

// anyProgram stands for [Grant.AnyProgram] in place of a list.
const anyProgram = "any"

// ParseGrant reads a set-up, or any other file that holds one Grant in a policy's
// keys. Relative paths start at dir, and those that do not exist are passed over.
// The name is for errors, and is the origin of all that the Grant says.
func ParseGrant(name string, data []byte, dir string) (Grant, error) {
	if !filepath.IsAbs(dir) {
		dir = hostpath.Real(dir)
	}
	d, err := newDecoder(name, data, dir, false)
	if err != nil {
		return Grant{}, err
	}
	g := Grant{from: origin{name: name, lenient: true}}
	d.origin = g.from
	d.object(&d.document.Root, "a set-up", d.fileKeys(&g))
	return g, d.err
}

// fileKeys are those that every kind of file starts with.
func (d *decoder) fileKeys(g *Grant) []key {
	return append(d.grantKeys(g),
		key{"$schema", "Where an editor finds this schema.", aText, func(v value) { d.text(v) }},
		key{"version", "The version of the file's format.", upTo(fileVersion), func(value) {}},
	)
}

// grantKeys are the table's rows. Those with a dot make up an object.
func (d *decoder) grantKeys(g *Grant) (keys []key) {
	var limits []key
	for _, f := range fields() {
		k := key{f.key, "As --" + f.flag + ": " + strings.ReplaceAll(f.help, "`", "") + ".", f.schema, func(v value) { d.field(f, g, v) }}
		if f.begin != nil {
			k.schema = listOf(k.schema)
		}
		if f.cures == denial.Execute {
			k.schema = schema{OneOf: []schema{k.schema, {Enum: []string{anyProgram}}}}
		}
		if name, nested := strings.CutPrefix(f.key, "limits."); nested {
			k.name = name
			limits = append(limits, k)
		} else {
			keys = append(keys, k)
		}
	}
	return append(keys, key{"limits", "Limits that must be enforced.", objectOf(limits), func(v value) { d.object(v.Value, `"limits"`, limits) }})
}

func (d *decoder) field(f *field, g *Grant, v value) {
	set := func(v value) {
		d.shared = func(path string) { d.paths = append(d.paths, pathAt{path, v}) }
		d.warn = func(message string) { d.warnAt(v.Value, "%s", message) }
		if text := d.scalar(v, f.spelling); d.err == nil {
			d.failWith(v, f.set(g, text, &d.reading))
		}
	}
	switch text, _ := jsonc.String(v.Value); {
	case f.begin == nil:
		set(v)
	case f.cures != denial.Execute || v.Value.Value.Kind() == '[':
		f.begin(g)
		d.each(v, f.schema.Type, set)
	case text == anyProgram:
		g.AnyProgram = true
	default:
		d.fail(v, `must be a list of programs, or "any"`)
	}
	if g.Net == HostNetwork && len(g.AllowedHosts)+len(g.Publish) > 0 {
		d.fail(v, `conflicts: "net": "host" reaches every host, so give it or "allowedHosts" and "publish", not both`)
	}
}

// FormatGrant spells g as a JSON object in a policy's keys, after the members
// that are given, each as "key": value.
func FormatGrant(g Grant, members ...string) json.RawMessage {
	var limits []string
	for _, f := range fields() {
		var values []string
		texts := f.texts(&g)
		for _, text := range texts {
			values = append(values, f.literal(text))
		}
		value := strings.Join(values, ",")
		switch {
		case f.cures == denial.Execute && g.AnyProgram:
			value = strconv.Quote(anyProgram)
		case texts == nil:
			continue
		case f.begin != nil:
			value = "[" + value + "]"
		}
		if name, nested := strings.CutPrefix(f.key, "limits."); nested {
			limits = append(limits, `"`+name+`":`+value)
		} else {
			members = append(members, `"`+f.key+`":`+value)
		}
	}
	if limits != nil {
		members = append(members, `"limits":{`+strings.Join(limits, ",")+"}")
	}
	var text bytes.Buffer
	_ = json.Indent(&text, []byte("{"+strings.Join(members, ",")+"}\n"), "", "  ")
	return text.Bytes()
}

// literal is the reverse of [decoder.scalar].
func (s spelling) literal(text string) string {
	switch {
	case s.inMilliseconds:
		span, _ := time.ParseDuration(text)
		return fmt.Sprint(max(span.Milliseconds(), 1))
	case s.schema.Type == "string", s.schema.OneOf != nil:
		return jsonc.Quote(text)
	}
	return text
}
