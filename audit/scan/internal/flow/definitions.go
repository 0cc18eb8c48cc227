package flow

import (
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/audit/scan/internal/ir"
)

const (
	schemaKeys  = "schema inputSchema parameters"
	handlerKeys = "handler execute callback"
)

// define records the input of a tool that is written as a record of its name, its
// schema and its handler. Servers register those in more ways than can be followed.
func (t *tracer) define(record *ir.Node, inputs map[*ir.Node]*input) {
	var handler, checkedBy *ir.Node
	for _, part := range record.Kids {
		switch {
		case part.Op != ir.Entry:
		case lists(schemaKeys, part.Text):
			checkedBy = part.Kids[0]
		case lists(handlerKeys, part.Text):
			handler = part.Kids[0]
		}
	}
	if handler == nil {
		handler = t.unnamedHandler(record)
	}
	if handler == nil || checkedBy == nil {
		return
	}
	// The arguments come bare, or as a member of a request.
	shapes := node(ir.Record, record, node(ir.Spread, record, checkedBy))
	for _, key := range []string{"params", "args", "arguments", "input"} {
		shapes.Kids = append(shapes.Kids, entry(key, checkedBy))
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

// unnamedHandler returns the first function in a record that has MCP's own word for a schema.
func (t *tracer) unnamedHandler(record *ir.Node) *ir.Node {
	if !slices.ContainsFunc(record.Kids, func(part *ir.Node) bool { return part.Op == ir.Entry && part.Text == "inputSchema" }) {
		return nil
	}
	for _, part := range record.Kids {
		if part.Op != ir.Entry || strings.HasSuffix(part.Text, "Schema") {
			continue
		}
		t.restart(sideSteps)
		if slices.ContainsFunc(t.trace(callee, part, state{}), func(o origin) bool { return o.is(ir.Function) }) {
			return part.Kids[0]
		}
	}
	return nil
}

// exportedRecord returns a module's exports, since a module may be one tool's definition.
func exportedRecord(file *ir.File) *ir.Node {
	record := &ir.Node{Op: ir.Record, In: file.Exports.Owner}
	for key := range strings.FieldsSeq(schemaKeys + " " + handlerKeys) {
		if defs := file.Exports.Fields[key]; defs != nil && file.Language == ir.JavaScript {
			record.Kids = append(record.Kids, entry(key, defs[len(defs)-1].Value))
		}
	}
	return record
}

func entry(key string, value *ir.Node) *ir.Node {
	n := node(ir.Entry, value, value)
	n.Text = key
	return n
}
