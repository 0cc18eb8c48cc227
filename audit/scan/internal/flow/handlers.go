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
		// A test's own tool counts only for the test.
		if !o.is(ir.Function) || o.node.In.File.Role == ir.Unloaded && call.In.File.Role != ir.Unloaded {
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
	} else if s.indirect != made {
		t.stop(s.indirect, param, s)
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
