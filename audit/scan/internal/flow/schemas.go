package flow

import "github.com/spawnguard/spawnguard/audit/scan/internal/ir"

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
	case "refine", "startsWith":
		if len(call.Args()) > 0 && t.isRefinedEnough(name, call.Args()[0], s) {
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
		"strict", "passthrough", "partial":
		t.follow(receiver, s)
	default:
		t.stop(unknown, call, s)
	}
}

// isRefinedEnough reports whether a schema's own test leaves a value harmless.
func (t *tracer) isRefinedEnough(method string, test *ir.Node, s state) bool {
	value := node(ir.Unknown, test)
	q := &inquiry{t, t.asker, place{root: value}, inquirySteps}
	if method == "startsWith" {
		return q.provenByPrefix(value, test, ir.True, s.frame)
	}
	return q.provenByCallee(place{node(ir.Call, test, test, value), "", s.frame}, ir.True)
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
		t.follow(call.Args()[0], s)
	}
	return true
}
