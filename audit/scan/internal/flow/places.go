package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// A place names a value in a way that its aliases share: after const {ref} = args,
// both ref and args.ref are the member ref of the same root.
type place struct {
	root  *ir.Node
	path  path
	frame *frame
}

const maxAliases = 16

func placeOf(n *ir.Node, p path, f *frame) place {
	for range maxAliases {
		next, key := aliased(n), ""
		switch receiver, name := n.Method(); {
		case n.Op == ir.Field && len(n.Kids) == 1:
			next, key = n.Kids[0], n.Text
		case name == "get" && len(n.Args()) > 0 && n.Args()[0].Op == ir.String:
			next, key = receiver, n.Args()[0].Text
		case n.Op == ir.Param:
			for bound := f; bound != nil && next == nil; bound = bound.outer {
				if bound.fn == n.In {
					next, f = argumentFor(bound.call, n), bound.caller
				}
			}
		}
		if next == nil {
			break
		}
		if n = next; key != "" {
			p = path(key+"\x00") + p
		}
	}
	return place{n, p, f}
}

// aliased returns the one value that n stands for, constant defaults aside, or nil.
func aliased(n *ir.Node) *ir.Node {
	switch {
	case n.Op == ir.Name && n.Var != nil && len(n.Var.Defs) == 1 && len(n.Var.Fields) == 0:
		return n.Var.Defs[0].Value
	case n.Op == ir.Name && n.Var != nil && len(n.Var.Defs) == 2 && len(n.Var.Fields) == 0 && n.Var.Defs[0].Value.Text == "undefined" && !n.Var.Defs[1].Adds:
		return n.Var.Defs[1].Value // let full; try { full = … }
	case n.Op == ir.Spread, n.Op == ir.Either && len(n.Kids) == 1:
		return n.Kids[0]
	case (n.Op == ir.Either || n.Op == ir.Or) && len(n.Kids) == 2 && isLiteral(n.Kids[1]):
		return n.Kids[0]
	}
	return nil
}

func isLiteral(n *ir.Node) bool {
	return n.Op == ir.String || n.Op == ir.Scalar && n.Text != "" || (n.Op == ir.List || n.Op == ir.Record) && len(n.Kids) == 0
}

// sharesRoot reports whether two places are parts of one value.
func (p place) sharesRoot(other place) bool {
	a, b := p.root, other.root
	if a.Op != ir.Name || b.Op != ir.Name || a.Var != b.Var {
		return a == b
	}
	if a.Var == nil {
		return a.Text == b.Text
	}
	if a.Pos > b.Pos {
		a, b = b, a
	}
	return !slices.ContainsFunc(a.Var.Defs, func(def *ir.Def) bool {
		if def.Target.In != a.In && def.Target.In != b.In {
			return def.Target.In != a.Var.Owner
		}
		return def.From > a.Pos && (def.From <= b.Pos || def.Target.In != b.In || def.Loop.Around(b.Pos) != def.Loop.Around(a.Pos))
	})
}

// A view is what an expression shows of the value that a check is wanted for.
type view uint8

const (
	unrelated view = iota
	holder         // an object that it is a member of
	itself
	tidied    // it, trimmed or in another case
	firstChar // its first character
	fullPath  // it, joined to a directory or made absolute
	relative  // the way from a directory to it
	baseName
	parsedURL
	host
	address // what its host resolves to
)

func (q *inquiry) viewOf(n *ir.Node, f *frame) view {
	if q.steps--; q.steps < 0 {
		return unrelated
	}
	p := placeOf(n, "", f)
	seen, rest := unrelated, p.path
	switch {
	case p.sharesRoot(q.subject):
		seen = itself
		for wanted := q.subject.path; wanted != ""; {
			if rest == "" {
				return holder
			}
			var key, read string
			key, wanted = wanted.head()
			if read, rest = rest.head(); key != read && (read != ir.AnyKey || !isIndex(key)) {
				return unrelated
			}
		}
	case p.root.Op == ir.Call:
		for _, input := range inputsOf(p.root) {
			if seen = viewThrough(functionOf(p.root), q.viewOf(input, p.frame)); seen != unrelated {
				break
			}
		}
	case p.root.Op == ir.Concat && q.goal == pathText, p.root.Op == ir.List:
		for _, part := range p.root.Kids {
			if inner := q.viewOf(part, p.frame); inner > holder {
				seen = max(inner, tidied)
			}
		}
	}
	for rest != "" && seen != unrelated {
		var key string
		key, rest = rest.head()
		seen = viewOfMember(key, seen)
	}
	return seen
}

func viewOfMember(key string, of view) view {
	switch {
	case of == address, key == ir.AnyKey:
		return of
	case key == "0" && of <= tidied:
		return firstChar
	case key == "parents":
		return fullPath
	case key == "name":
		return baseName
	case slices.Contains([]string{"host", "hostname", "netloc", "origin"}, strings.ToLower(key)):
		return host
	}
	return unrelated
}

func functionOf(call *ir.Node) string {
	name, args := call.Kids[0].Text, call.Args()
	if lists("slice substring substr", name) && len(args) == 2 && args[0].Text == "0" && args[1].Text == "1" {
		return "charAt"
	}
	return name
}

// viewThrough returns the view that a function gives of one of its inputs.
func viewThrough(function string, input view) view {
	if input <= holder {
		return unrelated
	}
	switch function {
	case "String", "str", "toString", "trim", "trimStart", "strip", "lstrip", "TrimSpace", "toLowerCase", "lower", "ToLower", "ToSlash":
		return max(input, tidied)
	case "charAt", "at":
		return firstChar
	case "relative", "relpath", "Rel":
		return relative
	case "basename", "Base":
		return baseName
	case "URL", "urlparse", "urlsplit", "parse", "Parse", "ParseRequestURI":
		return parsedURL
	case "Hostname":
		return host
	case "lookup", "resolve4", "resolve6", "getaddrinfo", "gethostbyname", "LookupIP", "LookupIPAddr", "LookupHost":
		return address
	case "Path", "commonpath":
		return fullPath
	}
	if input == address || input == host {
		return input
	} else if normalisesPath(function) {
		return fullPath
	}
	return unrelated
}

// inputsOf returns a call's receiver, if it has one, and then its arguments.
func inputsOf(call *ir.Node) []*ir.Node {
	if receiver, _ := call.Method(); receiver != nil {
		return append([]*ir.Node{receiver}, call.Args()...)
	}
	return call.Args()
}
