// Package syntax parses source with tree-sitter. It copies each tree out of C
// in one call: crossing into C for every node costs more than parsing does.
package syntax

// #include <stdlib.h>
// #include "flatten.h"
import "C"

import (
	"errors"
	"iter"
	"slices"
	"sync"
	"unsafe"

	sitter "github.com/tree-sitter/go-tree-sitter"
	javascript "github.com/tree-sitter/tree-sitter-javascript/bindings/go"
	python "github.com/tree-sitter/tree-sitter-python/bindings/go"
	typescript "github.com/tree-sitter/tree-sitter-typescript/bindings/go"
)

// MaxDepth is how deep a tree is kept. It bounds the front ends' recursion.
const MaxDepth = 50_000

// Recovery from syntax errors can take quadratic time, so a parse has a budget
// of CPU time, some twenty times what ordinary source needs.
const (
	baseSeconds    = 5
	secondsPerByte = 10.0 / (1 << 20)
)

// The bindings send every allocation through Go and back, which doubles the
// time of a parse.
func init() { C.use_c_allocator() }

// A Grammar is a language that can be parsed.
type Grammar struct {
	language      unsafe.Pointer
	kinds, fields []string
	opaque        []C.bool // by kind: whether its children are of no use
	comment       C.uint16_t
}

// The grammars, each loaded on first use.
var (
	JavaScript = load(javascript.Language, "string", "regex")
	TypeScript = load(typescript.LanguageTypescript, "string", "regex", "type_annotation")
	TSX        = load(typescript.LanguageTSX, "string", "regex", "type_annotation")
	Python     = load(python.Language)
)

func load(pointer func() unsafe.Pointer, opaque ...string) func() *Grammar {
	return sync.OnceValue(func() *Grammar {
		grammar := &Grammar{language: pointer(), fields: []string{""}}
		language := sitter.NewLanguage(grammar.language)
		for id := range uint16(language.NodeKindCount()) {
			kind := language.NodeKindForId(id)
			grammar.kinds = append(grammar.kinds, kind)
			grammar.opaque = append(grammar.opaque, C.bool(slices.Contains(opaque, kind) || kind == "identifier" || kind == "property_identifier"))
		}
		grammar.comment = C.uint16_t(language.IdForNodeKind("comment", true))
		for id := range uint16(language.FieldCount()) {
			grammar.fields = append(grammar.fields, language.FieldNameForId(id+1))
		}
		return grammar
	})
}

// A Tree is a parsed file. Its nodes are valid until Close.
type Tree struct {
	// FirstError is the offset of the first syntax error, and TooDeep that of
	// the first node nested past MaxDepth. Each is -1 if there is none.
	FirstError, TooDeep int

	grammar *Grammar
	source  string
	nodes   []C.FlatNode
}

func cText(source string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(source))) }

func (g *Grammar) parse(source string) (unsafe.Pointer, error) {
	tree := C.parse_source(g.language, cText(source), C.uint32_t(len(source)), C.double(baseSeconds+secondsPerByte*float64(len(source))))
	if tree == nil {
		return nil, errors.New("parsing took too long, so the file was not scanned")
	}
	return tree, nil
}

// ParseAndDiscard does the parser's work and no more, as a baseline for
// benchmarks.
func (g *Grammar) ParseAndDiscard(source string) error {
	tree, err := g.parse(source)
	C.ts_tree_delete(tree)
	return err
}

// Parse parses source, recovering from syntax errors.
func (g *Grammar) Parse(source string) (*Tree, error) {
	tree, err := g.parse(source)
	if err != nil {
		return nil, err
	}
	if len(source) > largeSource {
		defer ReleaseMemory()
	}
	defer C.ts_tree_delete(tree)
	flat := C.flatten(tree, cText(source), C.uint32_t(len(source)), &g.opaque[0], MaxDepth)
	if flat.nodes == nil {
		return nil, errors.New("out of memory")
	}
	return &Tree{int(flat.first_error), int(flat.too_deep), g, source, unsafe.Slice(flat.nodes, flat.count)}, nil
}

// Reparse parses another spelling of the tree's source, in which each byte has kept
// its place. The new tree's nodes have the text of the old.
func (t *Tree) Reparse(respelled string) (*Tree, error) {
	tree, err := t.grammar.Parse(respelled)
	if err == nil {
		tree.source = t.source
	}
	return tree, err
}

// largeSource is the size from which a tree's memory is worth giving back at once.
const largeSource = 2 << 20

// ReleaseMemory gives the system the memory of trees that are gone. The C library
// would keep as much for each thread as its largest tree took.
func ReleaseMemory() { C.release_memory() }

// Close frees the tree.
func (t *Tree) Close() {
	C.free(unsafe.Pointer(unsafe.SliceData(t.nodes)))
	t.nodes = nil
}

// Source returns the text that was parsed.
func (t *Tree) Source() string { return t.source }

// Root returns the node that spans the file.
func (t *Tree) Root() Node { return Node{t, 0} }

// Comments yields the file's comments.
func (t *Tree) Comments() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for index := range t.nodes {
			if t.nodes[index].kind == t.grammar.comment && !yield(Node{t, uint32(index)}) {
				return
			}
		}
	}
}

// A Node is a named node or an operator. The zero Node stands for one that is
// absent: it has no kind, text or children.
type Node struct {
	tree  *Tree
	index uint32
}

// Exists reports whether the node is present.
func (n Node) Exists() bool { return n.tree != nil }

// Kind returns the grammar's name for the node.
func (n Node) Kind() string {
	if n.tree == nil {
		return ""
	}
	if kind := int(n.tree.nodes[n.index].kind); kind < len(n.tree.grammar.kinds) {
		return n.tree.grammar.kinds[kind]
	}
	return "ERROR"
}

// Role returns the name of the field of its parent that the node fills.
func (n Node) Role() string {
	if n.tree == nil {
		return ""
	}
	return n.tree.grammar.fields[n.tree.nodes[n.index].field]
}

// Start returns the offset of the node's first byte.
func (n Node) Start() uint32 {
	if n.tree == nil {
		return 0
	}
	return uint32(n.tree.nodes[n.index].start)
}

// End returns the offset after the node's last byte.
func (n Node) End() uint32 {
	if n.tree == nil {
		return 0
	}
	return uint32(n.tree.nodes[n.index].end)
}

// Text returns the node's source.
func (n Node) Text() string {
	if n.tree == nil {
		return ""
	}
	return n.tree.source[n.Start():n.End()]
}

// Children yields the node's children, without comments.
func (n Node) Children(yield func(Node) bool) {
	if n.tree == nil {
		return
	}
	nodes := n.tree.nodes
	for index := n.index + 1; index < uint32(nodes[n.index].next); index = uint32(nodes[index].next) {
		if nodes[index].kind != n.tree.grammar.comment && !yield(Node{n.tree, index}) {
			return
		}
	}
}

// Get returns the first child that fills the named field.
func (n Node) Get(role string) Node {
	for child := range n.Children {
		if child.Role() == role {
			return child
		}
	}
	return Node{}
}

// First returns the first child.
func (n Node) First() Node {
	for child := range n.Children {
		return child
	}
	return Node{}
}

// Last returns the last child.
func (n Node) Last() (last Node) {
	for child := range n.Children {
		last = child
	}
	return last
}
