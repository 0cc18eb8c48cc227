package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// How text is put together, for the goals to which only a part of it matters: the
// first character of an argument, the directories of a path, the host of a URL.

// lead follows the parts of a text that can decide how it starts.
func (t *tracer) lead(parts []*ir.Node, s state) {
	t.ends++
	for i, part := range parts {
		origins := []origin{{node: part}}
		if part.Op != ir.String {
			origins = t.what(part, s)
			t.follow(part, s)
		}
		open := func(o origin) bool {
			return o.is(ir.String) && (o.node.Text == "" || t.goal == urlText && !closesHost(o.node.Text))
		}
		isScheme := t.goal == urlText && i+1 < len(parts) && strings.HasPrefix(parts[i+1].Text, "://")
		if !isScheme && !slices.ContainsFunc(origins, open) {
			return
		}
	}
}

// closesHost reports whether nothing that is added to a URL's text can change its host.
func closesHost(text string) bool {
	if _, rest, found := strings.Cut(text, "//"); found {
		text = rest
	}
	return strings.ContainsAny(text, "/?#")
}

// isRouteTemplate reports whether a text has settled the host before its first placeholder.
func (t *tracer) isRouteTemplate(text *ir.Node, s state) bool {
	for inner, name := text.Method(); strings.HasPrefix(name, "replace"); inner, name = text.Method() {
		text = inner
	}
	return all(t.what(text, s), func(o origin) bool {
		return o.is(ir.String) && closesHost(o.node.Text[:strings.IndexAny(o.node.Text+"{", "{<$%")])
	})
}

// hostMembers are those that say where a request goes, in an object of options.
var hostMembers = []string{"url", "baseURL", "host", "hostname", "Host"}

// reshaped follows a library call that matters to these goals in its own way, and
// reports whether this is one.
func (t *tracer) reshaped(call *ir.Node, api string, s state) bool {
	receiver, name := call.Method()
	if receiver == nil {
		name = api[strings.LastIndexByte(api, '.')+1:]
	}
	args, isPathFunction := call.Args(), strings.Contains(api, "path")
	switch name {
	case "stringify", "dumps", "URLSearchParams", "urlencode", "tmpdir", "gettempdir", "SecureJoin", "secure_filename", "safe_join", "extname", "Ext":
		t.stop(made, call, s)
	case "basename", "Base", "encodeURIComponent", "QueryEscape", "PathEscape":
		if t.goal == pathText || t.goal == urlText && isPathFunction {
			t.stop(made, call, s)
			return true
		}
		t.rewritten(call, s, args)
	case "resolve", "realpath", "realpathSync", "abspath", "absolute", "Abs":
		if t.goal == pathText || api == "Promise.resolve" {
			return false
		}
		t.stop(made, call, s)
	case "join", "Join", "Path", "joinpath":
		if key, _ := s.path.head(); t.goal == pathText && (key == "name" || key == "stem") {
			t.stop(made, call, s)
			return true
		} else if t.goal == pathText || !isPathFunction {
			return false
		}
		t.lead(args, s)
	case "URL", "Request", "urljoin":
		t.rewritten(call, s.at(""), args[:min(len(args), map[bool]int{true: 1, false: 2}[name == "Request"])])
	case "replace", "replaceAll", "format":
		if t.goal != urlText || receiver == nil || !t.isRouteTemplate(receiver, s) {
			return false
		}
		t.stop(made, call, s)
	case "split", "Split", "Fields":
		s.quotes = spoiled
		t.rewritten(call, s, inputsOf(call))
	default:
		return false
	}
	return true
}

// normalisesPath reports whether a function of this name removes .. from a path.
func normalisesPath(name string) bool {
	switch name {
	case "resolve", "join", "realpath", "realpathSync", "abspath", "normpath", "Clean", "Join", "Abs", "EvalSymlinks":
		return true
	}
	return strings.HasPrefix(name, "normali")
}

func (t *tracer) isNormalised(n *ir.Node, s state) bool {
	return slices.ContainsFunc(t.what(n, s), func(o origin) bool { return o.node.Op == ir.Call && normalisesPath(o.node.Kids[0].Text) })
}

func (t *tracer) endsInSeparator(n *ir.Node, s state) bool {
	return slices.ContainsFunc(t.what(n, s), func(o origin) bool {
		last := o.node
		if o.is(ir.Concat) {
			for _, part := range last.Kids {
				if part.Op != ir.String || part.Text != "" {
					last = part
				}
			}
		}
		if last.Op == ir.Call && len(last.Args()) == 1 { // string(filepath.Separator)
			last = last.Args()[0]
		}
		return last.Op == ir.String && strings.HasSuffix(last.Text, "/") || last.Text == "sep" || strings.HasSuffix(o.api, ".sep") || strings.HasSuffix(last.Text, "Separator")
	})
}
