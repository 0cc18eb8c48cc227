package wrap

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"

	"github.com/spawnguard/spawnguard/internal/jsonc"
)

const byteOrderMark = "\ufeff"

// A document is a configuration in JSON or TOML. It is changed by edits to its
// text, so that every other byte stays.
type document struct {
	path  string
	text  string // without the mark
	mark  bool
	toml  bool
	root  *node
	edits []edit
}

// An edit puts text in place of the bytes from start up to end.
type edit struct {
	start, end int
	text       string
}

type kind int

const (
	other kind = iota
	null
	text
	list
	table
)

// A node is a value, and where it is written.
type node struct {
	kind kind
	text string
	// start is known for any value, and end for all but lists and tables.
	start, end int
	children   []*node
	byName     map[string]*node

	// These are set on a table's member. A dotted key begins at keyStart, and its
	// last part at nameStart.
	name                string
	keyStart, nameStart int
	// ownLine marks a TOML member that a line break ends, and not a comma.
	ownLine bool
}

// member returns nil for one that is absent or null. Of two, clients take the last.
func (n *node) member(name string) *node {
	if n == nil || n.byName[name].is(null) {
		return nil
	}
	return n.byName[name]
}

func (n *node) is(kind kind) bool { return n != nil && n.kind == kind }

func (n *node) members() []*node {
	if !n.is(table) {
		return nil
	}
	return n.children
}

func (n *node) add(name string, member *node) *node {
	if n.byName == nil {
		n.byName = map[string]*node{}
	}
	member.name, n.byName[name], n.children = name, member, append(n.children, member)
	return member
}

// texts returns the elements of a list of strings.
func (n *node) texts() (texts []string, ok bool) {
	for _, child := range n.children {
		if child.kind != text {
			return nil, false
		}
		texts = append(texts, child.text)
	}
	return texts, n.kind == list
}

func parse(path string, data []byte) (*document, error) {
	d := &document{path: path, toml: strings.Contains(strings.ToLower(filepath.Base(path)), ".toml")}
	d.text, d.mark = strings.CutPrefix(string(data), byteOrderMark)
	if d.toml {
		return d, d.parseTOML()
	}
	parsed, err := jsonc.Parse(path, data)
	if err != nil {
		return nil, err
	}
	d.root = fromJSON(&parsed.Root)
	return d, nil
}

func fromJSON(value *hujson.Value) *node {
	n := &node{start: value.StartOffset, end: value.EndOffset}
	switch value := value.Value.(type) {
	case *hujson.Object:
		n.kind = table
		for i := range value.Members {
			key := &value.Members[i].Name
			name, _ := jsonc.String(key)
			n.add(name, fromJSON(&value.Members[i].Value)).keyStart = key.StartOffset
		}
	case *hujson.Array:
		n.kind = list
		for i := range value.Elements {
			n.children = append(n.children, fromJSON(&value.Elements[i]))
		}
	case hujson.Literal:
		switch value.Kind() {
		case '"':
			n.kind, n.text = text, value.String()
		case 'n':
			n.kind = null
		}
	}
	return n
}

func (d *document) parseTOML() error {
	var parser unstable.Parser
	parser.Reset([]byte(d.text))
	d.root = &node{kind: table}
	for current := d.root; parser.NextExpression(); {
		expression := parser.Expression()
		if expression.Kind == unstable.KeyValue {
			member, err := d.addTOML(current, expression)
			if err != nil {
				return err
			}
			member.ownLine = true
			continue
		}
		current = d.root
		for key := expression.Key(); key.Next(); {
			current = current.table(key.Node())
		}
		if expression.Kind == unstable.ArrayTable {
			current.kind, current = other, &node{kind: table} // no client keeps servers in one
		}
	}
	if fault, ok := errors.AsType[*unstable.ParserError](parser.Error()); ok {
		// The highlight is a slice of the parser's data.
		return d.errorAt(cap(parser.Data())-cap(fault.Highlight), "%s", fault.Message)
	}
	return parser.Error()
}

func (n *node) table(key *unstable.Node) *node {
	if found := n.byName[string(key.Data)]; found != nil {
		return found
	}
	return n.add(string(key.Data), &node{kind: table, start: int(key.Raw.Offset)})
}

func (d *document) addTOML(parent *node, pair *unstable.Node) (*node, error) {
	key := pair.Key()
	for key.Next() && !key.IsLast() {
		parent = parent.table(key.Node())
	}
	name, place := string(key.Node().Data), key.Node().Raw
	if parent.byName[name] != nil {
		return nil, d.errorAt(int(place.Offset), "%q is defined twice", name)
	}
	member, err := d.fromTOML(pair.Value())
	if err != nil {
		return nil, err
	}
	equals := d.skipBlank(int(place.Offset + place.Length))
	member.start, member.keyStart, member.nameStart = d.skipBlank(equals+1), int(pair.Raw.Offset), int(place.Offset)
	return parent.add(name, member), nil
}

func (d *document) fromTOML(value *unstable.Node) (*node, error) {
	n := &node{start: int(value.Raw.Offset), end: int(value.Raw.Offset + value.Raw.Length)}
	switch children := value.Children(); value.Kind {
	case unstable.String:
		n.kind, n.text = text, string(value.Data)
	case unstable.Array:
		for n.kind = list; children.Next(); {
			child, err := d.fromTOML(children.Node())
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	case unstable.InlineTable:
		for n.kind = table; children.Next(); {
			if _, err := d.addTOML(n, children.Node()); err != nil {
				return nil, err
			}
		}
	}
	return n, nil
}

// skipBlank returns the offset of the next token, past white space and comments.
func (d *document) skipBlank(offset int) int {
	for {
		rest := strings.TrimLeft(d.text[offset:], " \t\r\n")
		switch {
		case strings.HasPrefix(rest, "#"), strings.HasPrefix(rest, "//"):
			_, rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
		default:
			return len(d.text) - len(rest)
		}
		offset = len(d.text) - len(rest)
	}
}

func (d *document) errorAt(offset int, format string, args ...any) error {
	line := 1 + strings.Count(d.text[:min(max(offset, 0), len(d.text))], "\n")
	return fmt.Errorf("%s:%d: %w", d.path, line, fmt.Errorf(format, args...))
}

func (d *document) replace(start, end int, text string) {
	d.edits = append(d.edits, edit{start, end, text})
}

// edited returns the file with its edits made.
func (d *document) edited() []byte {
	slices.SortStableFunc(d.edits, func(a, b edit) int { return cmp.Compare(a.start, b.start) })
	var out bytes.Buffer
	if d.mark {
		out.WriteString(byteOrderMark)
	}
	done := 0
	for _, edit := range d.edits {
		out.WriteString(d.text[done:edit.start] + edit.text)
		done = edit.end
	}
	out.WriteString(d.text[done:])
	return out.Bytes()
}
