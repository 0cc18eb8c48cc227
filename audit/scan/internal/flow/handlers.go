package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

// An input is a parameter that an MCP client fills.
type input struct {
	schema *ir.Node // the zod schema that the SDK checks it against, or nil
}

// registration returns the handler that a call registers as a tool, and its
// schema. Both may be nil.
func registration(call *ir.Node) (handler, checkedBy *ir.Node) {
	args, name := positional(call.Args()), call.Kids[0].Text
	if call.In.File.Language == ir.Python {
		if decorator := call.Kids[0]; decorator.Op == ir.Call {
			name = decorator.Kids[0].Text
		} else if name == "call_tool" { // a client's
			return nil, nil
		}
		if name == "tool" || name == "call_tool" || name == "add_tool" || name == "from_function" || name == "Tool" || name == "FunctionTool" {
			return argumentAt(call, 0, "fn"), nil
		}
		return nil, nil
	}
	if len(args) == 0 || call.In.File.Language != ir.JavaScript {
		return nil, nil
	}
	last := args[len(args)-1]
	switch {
	case name == "tool" && len(args) > 1:
		return last, node(ir.Either, call, args[1:len(args)-1]...)
	case name == "registerTool" && len(args) > 1:
		return last, member(args[len(args)-2], "inputSchema")
	case name == "addTool" || name == "addTools":
		if name == "addTools" {
			last = member(last, ir.AnyKey)
		}
		return member(last, "execute"), member(last, "parameters")
	case name == "setRequestHandler" && len(args) > 1:
		// A minified name says nothing, so only what is plainly another request is left out.
		request := args[0].Text
		if args[0].Op == ir.String && request != "tools/call" || strings.HasSuffix(request, "RequestSchema") && !strings.HasPrefix(request, "CallTool") {
			return nil, nil
		}
		return last, nil
	}
	return nil, nil
}

// register records the inputs of the handler that a call registers, if it does.
func (t *tracer) register(call *ir.Node, inputs map[*ir.Node]*input) {
	handler, checkedBy := registration(call)
	if handler == nil {
		return
	}
	t.restart(sinkSteps)
	origins := t.trace(callee, handler, state{})
	for _, o := range origins {
		if o.kind != made && o.node.Op == ir.Call { // a library's middleware around the handler
			origins = append(origins, t.trace(callee, node(ir.Either, o.node, o.node.Args()...), state{frame: o.frame})...)
		}
	}
	u := t.units[call.In.File]
	if !slices.ContainsFunc(origins, func(o origin) bool { return o.is(ir.Function) }) {
		u.hidesTools = u.hidesTools || len(origins) > 0 && call.In.File.Role == ir.Own
	}
	for _, o := range origins {
		if !o.is(ir.Function) || o.node.In.File.Role == ir.Unloaded {
			continue
		}
		u.hasTools = u.hasTools || call.In.File.Role != ir.Unloaded
		params := o.node.In.Params
		if call.In.File.Language == ir.JavaScript {
			params = params[:min(1, len(params))]
		}
		for _, param := range params {
			if inputs[param.Value] != nil {
				inputs[param.Value] = &input{}
			} else {
				inputs[param.Value] = &input{checkedBy}
			}
		}
	}
}

// define records the input of a tool that is written as a record of its name, its
// schema and its handler. Servers register those in more ways than can be followed.
func (t *tracer) define(record *ir.Node, inputs map[*ir.Node]*input) {
	var handler, checkedBy *ir.Node
	for _, entry := range record.Kids {
		switch {
		case entry.Op != ir.Entry:
		case lists("schema inputSchema parameters", entry.Text):
			checkedBy = entry.Kids[0]
		case lists("handler execute callback", entry.Text):
			handler = entry.Kids[0]
		}
	}
	if handler == nil || checkedBy == nil {
		return
	}
	// The arguments come bare, or as a member of a request.
	shapes := node(ir.Record, record, node(ir.Spread, record, checkedBy))
	for _, key := range []string{"params", "args", "arguments", "input"} {
		shapes.Kids = append(shapes.Kids, &ir.Node{Op: ir.Entry, Text: key, Kids: []*ir.Node{checkedBy}, In: record.In})
	}
	t.restart(sideSteps)
	for _, o := range t.trace(callee, handler, state{}) {
		if !o.is(ir.Function) {
			continue
		}
		params := o.node.In.Params
		first := slices.IndexFunc(params, func(p ir.Parameter) bool {
			return !lists("context ctx client server page", strings.TrimPrefix(p.Name, "_"))
		})
		if first >= 0 && inputs[params[first].Value] == nil {
			inputs[params[first].Value] = &input{shapes}
		}
	}
}

// toolInput ends a route at a handler's parameter.
func (t *tracer) toolInput(param *ir.Node, in *input, s state) {
	if !t.wantsText() {
		t.stop(unknown, param, s)
		return
	}
	typeIsEnforced := typeOf(param) != nil && param.In.File.Language != ir.JavaScript
	if in.schema != nil && t.holdsNoText(in.schema, schema, s) || typeIsEnforced && t.holdsNoText(typeOf(param), identity, s) {
		t.stop(made, param, s)
		return
	} else if s.indirect {
		t.stop(outside, param, s)
		return
	}
	name := param.In.Params[param.Index].Name
	for rest := s.path; rest != ""; {
		var key string
		if key, rest = rest.head(); isIndex(key) {
			break
		}
		name = strings.TrimPrefix(name+"."+key, ".")
	}
	if name == "" {
		name = "the input"
	}
	s.trail = &step{entered, param, name, s.trail}
	t.stop(toolInput, param, s)
}

// holdsNoText reports whether a schema or a type allows only numbers, booleans
// and listed words in the member that the walk is reading.
func (t *tracer) holdsNoText(declared *ir.Node, g goal, s state) bool {
	var origins []origin
	t.within(sideSteps, func() { origins = t.trace(g, declared, state{path: s.path, frame: s.frame}) })
	return all(origins, func(o origin) bool {
		if g != schema {
			return o.is(ir.Scalar) && o.node.Text == ""
		}
		return o.is(ir.Call)
	})
}

// schemaCall follows a chain such as z.object({n: z.number().optional()}). It
// stops as made at a call that allows no free text.
func (t *tracer) schemaCall(call *ir.Node, s state) {
	receiver, name := call.Method()
	key, rest := s.path.head()
	switch name {
	case "number", "int", "bigint", "boolean", "enum", "nativeEnum", "literal", "uuid":
		t.stop(made, call, s)
	case "object", "strictObject", "extend", "merge":
		if key == "shape" {
			s.path = rest
		}
		if t.followAll(call.Args(), s); name == "extend" || name == "merge" {
			t.follow(receiver, s)
		}
	case "array":
		t.followAll(call.Args(), s.at(rest))
	case "regex":
		if len(call.Args()) > 0 && matchIsEnough(t.asker, t.only(call.Args()[0], s), "test", ir.True) {
			t.stop(made, call, s)
		} else {
			t.follow(receiver, s)
		}
	case "url":
		if t.asker == optionText {
			t.stop(made, call, s)
		} else {
			t.stop(unknown, call, s)
		}
	case "optional", "nullable", "nullish", "describe", "default", "min", "max", "positive", "nonnegative", "gte", "lte", "gt", "lt",
		"strict", "passthrough", "partial", "refine":
		t.follow(receiver, s)
	default:
		t.stop(unknown, call, s)
	}
}

// validated follows the result of checking a value against a schema, if that is
// what a call does. Going into the library's code would only lose the trail.
func (t *tracer) validated(call *ir.Node, s state) bool {
	receiver, name := call.Method()
	if !t.wantsText() || receiver == nil || len(call.Args()) != 1 || receiver.Text == "JSON" {
		return false
	}
	g := schema
	switch name {
	case "safeParse", "safeParseAsync":
		_, s.path = s.path.head() // data
	case "model_validate":
		g = identity
	case "parse", "parseAsync":
	default:
		return false
	}
	if t.holdsNoText(receiver, g, s) {
		t.stop(made, call, s)
	} else {
		t.part(call.Args()[0], s)
	}
	return true
}
