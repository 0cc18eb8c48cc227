package profiles

import "encoding/json"

// A schema is a node of JSON Schema.
type schema struct {
	Draft       string `json:"$schema,omitempty"`
	Ref         string `json:"$ref,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	Type        string `json:"type,omitempty"`
	// Comments and Commas are read by VS Code.
	Comments bool `json:"allowComments,omitempty"`
	Commas   bool `json:"allowTrailingCommas,omitempty"`

	Enum      []string `json:"enum,omitempty"`
	Pattern   string   `json:"pattern,omitempty"`
	MinLength int      `json:"minLength,omitempty"`
	Minimum   int64    `json:"minimum,omitempty"`
	Maximum   int64    `json:"maximum,omitempty"`
	Items     *schema  `json:"items,omitempty"`
	OneOf     []schema `json:"oneOf,omitempty"`

	Properties  map[string]schema `json:"properties,omitempty"`
	Patterns    map[string]schema `json:"patternProperties,omitempty"`
	Others      json.RawMessage   `json:"additionalProperties,omitempty"`
	Definitions map[string]schema `json:"definitions,omitempty"`
}

var (
	aText    = schema{Type: "string", MinLength: 1}
	aNumeral = schema{OneOf: []schema{aText, {Type: "integer"}}}
)

func upTo(most int64) schema    { return schema{Type: "integer", Minimum: 1, Maximum: most} }
func listOf(item schema) schema { return schema{Type: "array", Items: &item} }

func objectOf(keys []key) schema {
	object := schema{
		Type: "object", Properties: map[string]schema{}, Others: json.RawMessage("false"),
		Patterns: map[string]schema{"^_": {Description: "A note, which is ignored."}},
	}
	for _, k := range keys {
		k.schema.Description = k.help
		object.Properties[k.name] = k.schema
	}
	return object
}

// mapOf is an object of notes, and of entries that fit a definition.
func mapOf(definition string) schema {
	ref := "#/definitions/" + definition
	return schema{
		Type: "object", Others: json.RawMessage(`{"$ref": "` + ref + `"}`),
		Patterns: map[string]schema{"^_": {OneOf: []schema{{Type: "string"}, {Ref: ref}}}},
	}
}

// Schema returns the JSON Schema of the policy file.
func Schema() string {
	d := &decoder{policy: &Policy{}}
	root := objectOf(d.policyKeys())
	root.Draft, root.Title, root.Comments, root.Commas = "http://json-schema.org/draft-07/schema#", "spawnguard policy", true, true
	root.Definitions = map[string]schema{
		"command": objectOf(d.commandKeys(&Command{})), "user": objectOf(d.sectionKeys(&section{})), "group": objectOf(d.groupKeys(&section{})),
	}
	text, _ := json.MarshalIndent(root, "", "  ")
	return string(text) + "\n"
}
