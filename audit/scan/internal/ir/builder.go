package ir

import (
	"math"
	"strconv"
)

// A Builder makes a File. It resolves names when their scope closes, so a
// declaration may follow its uses.
type Builder struct {
	File *File
	Func *Func // the function being built

	scopes   []scope
	pending  []*Node // names not resolved yet, innermost scope's last
	stores   []store
	until    uint32
	loop     *Span
	handlers *Span
}

type scope struct {
	vars     map[string]*Var
	pending  int // where its names start in Builder.pending
	function int // index of the scope of its function
}

// A store is a Def that waits for its Target to be resolved.
type store struct {
	def    *Def
	key    string
	member bool
}

// NewBuilder starts a file.
func NewBuilder(path string, language Language) *Builder {
	file := &File{Path: path, Language: language}
	top := &Func{File: file}
	file.Exports = &Var{Owner: top}
	return &Builder{File: file, Func: top, scopes: []scope{{}}, until: math.MaxUint32}
}

// Node makes a node.
func (b *Builder) Node(op Op, pos uint32, kids ...*Node) *Node {
	return &Node{Op: op, Pos: pos, Kids: kids, In: b.Func}
}

// Text makes a node that has text.
func (b *Builder) Text(op Op, pos uint32, text string, kids ...*Node) *Node {
	return &Node{Op: op, Pos: pos, Text: text, Kids: kids, In: b.Func}
}

// Field makes a read of object's member.
func (b *Builder) Field(object *Node, key string) *Node {
	return b.Text(Field, object.Pos, key, object)
}

// Item makes a read of list[index].
func (b *Builder) Item(list *Node, index int) *Node { return b.Field(list, strconv.Itoa(index)) }

// Index makes a read of object[key].
func (b *Builder) Index(object, key *Node) *Node {
	if key.Op == String || key.Op == Scalar && key.Text != "" {
		return b.Field(object, key.Text)
	}
	return b.Text(Field, object.Pos, AnyKey, object, key)
}

// Call makes a call, of the first node with the others, and lists it in the file.
func (b *Builder) Call(pos uint32, calleeAndArgs ...*Node) *Node {
	call := b.Node(Call, pos, calleeAndArgs...)
	b.File.Calls = append(b.File.Calls, call)
	return call
}

// Import makes a reference to a module.
func (b *Builder) Import(pos uint32, module string) *Node {
	b.File.Imports = append(b.File.Imports, module)
	return b.Text(Import, pos, module)
}

// Name makes a use of a name.
func (b *Builder) Name(pos uint32, name string) *Node {
	n := b.Text(Name, pos, name)
	b.pending = append(b.pending, n)
	return n
}

// Use makes a use of a variable that is in no scope, such as this.
func (b *Builder) Use(pos uint32, name string, v *Var) *Node {
	n := b.Text(Name, pos, name)
	n.Var = v
	return n
}

// Declare declares a name in the innermost scope and returns a use of it.
func (b *Builder) Declare(pos uint32, name string) *Node {
	return b.declareIn(len(b.scopes)-1, pos, name)
}

// Hoist declares a name in the scope of the function and returns a use of it.
func (b *Builder) Hoist(pos uint32, name string) *Node {
	return b.declareIn(b.scopes[len(b.scopes)-1].function, pos, name)
}

// Global declares a name in the scope of the file and returns a use of it.
func (b *Builder) Global(pos uint32, name string) *Node { return b.declareIn(0, pos, name) }

// Alias declares a name in the innermost scope for a variable that exists.
func (b *Builder) Alias(name string, v *Var) {
	b.Declare(0, name)
	b.scopes[len(b.scopes)-1].vars[name] = v
}

func (b *Builder) declareIn(index int, pos uint32, name string) *Node {
	s := &b.scopes[index]
	v := s.vars[name]
	if v == nil {
		if s.vars == nil {
			s.vars = map[string]*Var{}
		}
		v = &Var{Owner: b.Func}
		if index == 0 {
			v.Owner = b.File.Exports.Owner
		}
		s.vars[name] = v
	}
	return b.Use(pos, name, v)
}

// Scope runs body in a new block scope.
func (b *Builder) Scope(body func()) { b.inScope(b.scopes[len(b.scopes)-1].function, body) }

func (b *Builder) inScope(function int, body func()) {
	b.scopes = append(b.scopes, scope{pending: len(b.pending), function: function})
	body()
	b.resolve()
	b.scopes = b.scopes[:len(b.scopes)-1]
}

// resolve binds the names that the innermost scope declares.
func (b *Builder) resolve() {
	s := b.scopes[len(b.scopes)-1]
	if len(s.vars) == 0 {
		return
	}
	free := b.pending[:s.pending]
	for _, n := range b.pending[s.pending:] {
		if n.Var = s.vars[n.Text]; n.Var == nil {
			free = append(free, n)
		}
	}
	b.pending = free
}

// Lookup returns a use of a name that is declared already, or else one that
// waits for a declaration at the top of the file. It is for Go, where a local
// name is in scope only after its declaration.
func (b *Builder) Lookup(pos uint32, name string) *Node {
	for i := len(b.scopes) - 1; i > 0; i-- {
		if v := b.scopes[i].vars[name]; v != nil {
			return b.Use(pos, name, v)
		}
	}
	n := b.Text(Name, pos, name)
	b.File.free = append(b.File.free, n)
	return n
}

// Branch runs body for source, ending at end, that execution may pass over.
func (b *Builder) Branch(end uint32, body func()) {
	outer := b.until
	b.until = end
	body()
	b.until = outer
}

// Loop runs body, in a new scope, for source that may run any number of times.
func (b *Builder) Loop(start, end uint32, body func()) {
	b.loop = &Span{start, end, b.loop}
	checks := len(b.Func.Checks)
	b.Branch(end, func() { b.Scope(body) })
	b.outliveLoop(checks, end)
	b.loop = b.loop.Outer
}

// Attempt runs body for a try block whose handlers, between start and end, never
// go on to what follows them.
func (b *Builder) Attempt(start, end uint32, body func()) {
	b.handlers = &Span{start, end, b.handlers}
	body()
	b.handlers = b.handlers.Outer
}

// Function runs body to build a function, and returns the function.
func (b *Builder) Function(pos uint32, name string, body func()) *Node {
	outer, loop := b.Func, b.loop
	b.Func, b.loop = &Func{Name: name, Pos: pos, File: b.File, Outer: outer}, nil
	n := b.Node(Function, pos)
	b.Branch(math.MaxUint32, func() { b.inScope(len(b.scopes), body) })
	b.Func, b.loop = outer, loop
	return n
}

// Param adds a parameter to the function and returns its value.
func (b *Builder) Param(pos uint32, p Parameter) *Node {
	if len(b.Func.Params) > math.MaxInt16 {
		return b.Node(Unknown, pos)
	}
	p.Value = b.Node(Param, pos)
	p.Value.Index = int16(len(b.Func.Params))
	b.Func.Params = append(b.Func.Params, p)
	return p.Value
}

// Return adds to what the function may return.
func (b *Builder) Return(value *Node) { b.Func.Returns = append(b.Func.Returns, value) }

// Class makes a class, to whose members Use(…, class.Var) refers.
func (b *Builder) Class(pos uint32) *Node {
	class := b.Node(Class, pos)
	class.Var = &Var{Owner: b.Func}
	b.Add(b.Use(pos, "", class.Var), class, 0)
	return class
}

// Entry makes a member of a Record.
func (b *Builder) Entry(pos uint32, key string, value *Node) *Node {
	b.member(key, value)
	return b.Text(Entry, pos, key, value)
}

func (b *Builder) member(key string, value *Node) {
	switch value.Op {
	case Function:
		if key != AnyKey {
			value.In.Name = key
			b.File.Methods = append(b.File.Methods, value.In)
		}
	case Name, Field, Call, Either, And, Or, Class, Param, Import:
		b.File.Members = append(b.File.Members, Member{key, value})
	}
}

// Assign gives target, a Name or a Field, a value from the offset from onwards.
func (b *Builder) Assign(target, value *Node, from uint32) { b.store(target, value, from, false) }

// Add adds to what target holds, as push does.
func (b *Builder) Add(target, value *Node, from uint32) { b.store(target, value, from, true) }

// Append adds items to the end of the list that target holds.
func (b *Builder) Append(target *Node, from uint32, items ...*Node) {
	b.Add(target, b.Node(List, target.Pos, items...).With(Appended|AtEnd), from)
}

// Insert adds items anywhere in the collection that target holds.
func (b *Builder) Insert(target *Node, from uint32, items ...*Node) {
	b.Add(target, b.Node(List, target.Pos, items...).With(Appended), from)
}

// Export makes value a member of the module.
func (b *Builder) Export(name string, value *Node) {
	b.Assign(b.Field(b.Use(value.Pos, "", b.File.Exports), name), value, 0)
}

func (b *Builder) store(target, value *Node, from uint32, adds bool) {
	var s store
	// a.b.c = v stores {c: v} in a's member b.
	for ; target.Op == Field; target = target.Kids[0] {
		b.member(target.Text, value)
		if target.Kids[0].Op == Field {
			value = b.Node(Record, target.Pos, b.Text(Entry, target.Pos, target.Text, value))
		}
		s.key, s.member = target.Text, true
	}
	if target.Op != Name {
		return
	}
	if value.Op == Function && value.In.Name == "" {
		value.In.Name = target.Text
	}
	s.def = &Def{Target: target, Value: value, Stretch: Stretch{from, b.until, b.handlers}, Loop: b.loop, Adds: adds}
	b.stores = append(b.stores, s)
}

func (s store) attach() {
	v := s.def.Target.Var
	if !s.member {
		v.Defs = append(v.Defs, s.def)
		return
	}
	if v.Fields == nil {
		v.Fields = map[string][]*Def{}
	}
	v.Fields[s.key] = append(v.Fields[s.key], s.def)
}

// Finish resolves the remaining names and returns the file.
func (b *Builder) Finish() *File {
	b.resolve()
	switch b.File.Language {
	case JavaScript:
		// Assigning to an undeclared name declares it.
		for _, s := range b.stores {
			if target := s.def.Target; target.Var == nil && !s.member && !s.def.Adds {
				b.Global(0, target.Text)
			}
		}
		b.resolve()
	case Python, Go:
		for name, v := range b.scopes[0].vars {
			b.Export(name, b.Use(EndOfFile, name, v))
		}
	}
	for _, s := range b.stores {
		if s.def.Target.Var != nil {
			s.attach()
		} else if b.File.Language == Go {
			b.File.freeDefs = append(b.File.freeDefs, s)
		}
	}
	return b.File
}

// Link resolves the names that the files of one Go package share.
func Link(files []*File) {
	shared := map[string]*Var{}
	for _, file := range files {
		for name, defs := range file.Exports.Fields {
			shared[name] = defs[0].Value.Var
		}
	}
	for _, file := range files {
		for _, n := range file.free {
			if own := file.Exports.Fields[n.Text]; own != nil {
				n.Var = own[0].Value.Var
			} else {
				n.Var = shared[n.Text]
			}
		}
		for _, s := range file.freeDefs {
			if s.def.Target.Var != nil {
				s.attach()
			}
		}
		file.free, file.freeDefs = nil, nil
	}
}
