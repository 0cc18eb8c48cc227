// Package ir is the form that every language is lowered to: expressions, the
// variables that they name, and the calls between them. Statements are gone.
// What is left of control flow is the stretch of source that each assignment,
// and the outcome of each test, holds for.
package ir

// An Op says what a Node computes.
type Op uint8

// The operations.
const (
	Unknown  Op = iota // anything, possibly made from Kids
	String             // the constant Text
	Scalar             // a number, boolean or null; Text is set if it is a literal
	Regexp             // a pattern literal; Text is /source/flags
	Name               // the variable Var, or if that is nil the global Text
	Field              // member Text of Kids[0]; with AnyKey, Kids[1] may be the key
	Keys               // one of the keys of Kids[0]
	Call               // Kids[0] called with the other Kids
	Concat             // Kids joined, as strings or as lists
	Either             // one of Kids
	List               // Kids, some of which may be Spread
	Record             // Kids, each an Entry or a Spread
	Entry              // Kids[0] under the key Text; in a Call, a keyword argument
	Spread             // the contents of Kids[0]
	Function           // the function In
	Class              // a class or its instance: Var holds the members, Kids are the bases
	Param              // parameter Index of In
	Import             // the module that Text names; one that ends in AnyKey is any that starts so
	Results            // a Go function's results; see ResultKey
	And                // Kids[1] if Kids[0] is true
	Or                 // Kids[0] if it is true, or else Kids[1]
	Not                // whether Kids[0] is false
	Equal              // whether Kids[0] equals Kids[1]
	In                 // whether Kids[1] holds Kids[0]
	TypeOf             // the name of the type of Kids[0]
)

// AnyKey stands for a key or index that is computed at run time.
const AnyKey = "*"

// ResultKey starts the key of a Go call's later results: "#1", "#2".
const ResultKey = "#"

// EndOfFile is the position of a use that comes after all of a file has run.
const EndOfFile = 1<<32 - 2

// Flags qualify a Node.
type Flags uint8

// The flags.
const (
	Template  Flags = 1 << iota // a Concat written as a template or format
	Keywords                    // a Spread of keyword arguments
	Implied                     // a Call that a library makes, such as forEach of its callback
	Explained                   // a Call whose callbacks have Implied calls
	Appended                    // a List added to another
	AtEnd                       // an Appended one that comes after all that was there
	Mapped                      // a List that map makes, and the Field that is the item it is made from
	Tagged                      // a Call written as a tagged template
)

// Receiver is the Index of a Go method's receiver.
const Receiver = -1

// A Node is an expression.
type Node struct {
	Op    Op
	Flags Flags
	Index int16
	Pos   uint32 // byte offset in In.File
	Text  string
	Kids  []*Node
	Var   *Var
	In    *Func
}

// Is reports whether the node has the flag.
func (n *Node) Is(flag Flags) bool { return n.Flags&flag != 0 }

// With sets a flag and returns the node.
func (n *Node) With(flag Flags) *Node {
	n.Flags |= flag
	return n
}

// Args returns a Call's arguments.
func (n *Node) Args() []*Node { return n.Kids[1:] }

// Method returns the receiver and name of a Call written as receiver.name(…).
func (n *Node) Method() (receiver *Node, name string) {
	if n.Op != Call || n.Kids[0].Op != Field {
		return nil, ""
	}
	return n.Kids[0].Kids[0], n.Kids[0].Text
}

// A Var is a variable.
type Var struct {
	Owner  *Func
	Defs   []*Def
	Fields map[string][]*Def // what is stored in its members, by key
}

// A Def gives a variable, or one of its members, a value.
type Def struct {
	Target *Node // the variable's name, where it is assigned
	Value  *Node
	Stretch
	Loop *Span // the innermost loop around it
	Adds bool  // it adds to the value and does not replace it
}

// A Stretch is the source that execution cannot get to without passing some place.
type Stretch struct {
	From, Until uint32
	Handlers    *Span // exception handlers in it, which can be reached without that
}

// Holds reports whether pos is in the stretch.
func (s Stretch) Holds(pos uint32) bool {
	return s.From <= pos && pos < s.Until && s.Handlers.Around(pos) == nil
}

// A Span is a stretch of source, in a chain of those that enclose it.
type Span struct {
	Start, End uint32
	Outer      *Span
}

// Around returns the first span in the chain that holds pos, or nil.
func (s *Span) Around(pos uint32) *Span {
	for s != nil && (pos < s.Start || pos >= s.End) {
		s = s.Outer
	}
	return s
}

// A Func is a function, or the top level of a file.
type Func struct {
	Name     string
	Pos      uint32
	File     *File
	Outer    *Func
	Params   []Parameter
	Returns  []*Node
	Leaves   []uint32 // where it returns nothing; EndOfFile if it runs to its end
	Checks   []Check
	Receiver *Node // the type that a Go method belongs to
}

// A Parameter describes one of a Func's parameters.
type Parameter struct {
	Name     string
	Value    *Node // its Param node
	Local    *Node // the Name that it is bound to, unless it is destructured
	Type     *Node // its declared type; Scalar if that holds no free text
	Rest     bool  // it collects the remaining arguments
	Keywords bool  // it collects the remaining keyword arguments
}

// A Member is a value stored under a key.
type Member struct {
	Key   string
	Value *Node
}

// A Language is the language of a File.
type Language uint8

// The languages. TypeScript counts as JavaScript.
const (
	JavaScript Language = iota
	Python
	Go
)

// A Role says whose code a File is.
type Role uint8

// The roles.
const (
	Own        Role = iota // the server's
	Bundle                 // the server's and its libraries', mixed
	Dependency             // someone else's, which the server may call
	Unloaded               // a test, or a package that the server does not import
)

// A File is a lowered source file.
type File struct {
	Path     string // absolute
	Language Language
	Role     Role
	Calls    []*Node
	Imports  []string // the modules that it names, perhaps more than once
	Exports  *Var
	Methods  []*Func  // functions that are members of something, under their Name
	Members  []Member // those whose value comes from elsewhere, and so may be a function
	Requests []*Node  // parameters whose type shows that they hold a tool call
	Named    []*Node  // records with a member called name, as a tool's definition has
	Wildcard []*Node  // modules whose names are all in scope

	// What Link still has to resolve in a Go file.
	free     []*Node
	freeDefs []store
}
