package mcp

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spawnguard/spawnguard/internal/printable"
)

// A schema is the part of JSON Schema that the tools need. The same value is
// shown to the client and checks its arguments.
type schema struct {
	Type        string     `json:"type"`
	Description string     `json:"description,omitempty"`
	Properties  properties `json:"properties,omitzero"`
	Required    []string   `json:"required,omitempty"`
	Values      *schema    `json:"additionalProperties,omitempty"`
	Items       *schema    `json:"items,omitempty"`
	MinItems    int        `json:"minItems,omitempty"`
	Minimum     *float64   `json:"minimum,omitempty"`
	Enum        []string   `json:"enum,omitempty"`
}

type properties map[string]*schema

func objectOf(members properties, required ...string) *schema {
	return &schema{Type: "object", Properties: members, Required: required}
}

func aString(description string) *schema { return &schema{Type: "string", Description: description} }

func aBool(description string) *schema { return &schema{Type: "boolean", Description: description} }

func anInteger(minimum float64, description string) *schema {
	return &schema{Type: "integer", Minimum: &minimum, Description: description}
}

func oneOf(description string, values ...string) *schema {
	return &schema{Type: "string", Enum: values, Description: description}
}

func stringList(description string) *schema {
	return &schema{Type: "array", Items: aString(""), Description: description}
}

func stringMap(description string) *schema {
	return &schema{Type: "object", Values: aString(""), Description: description}
}

// encode returns nil for no schema.
func (s *schema) encode() json.RawMessage {
	if s == nil {
		return nil
	}
	encoded, _ := json.Marshal(s) // it is made of strings and numbers
	return encoded
}

const maxIgnored = 16

// check tests a decoded JSON value, and adds unknown names to ignored.
// Its error starts with the path to the fault,
// which each level extends only on the way out.
func (s *schema) check(value any, ignored *[]string) error {
	switch value := value.(type) {
	case string:
		if s.Enum != nil && !slices.Contains(s.Enum, value) {
			return fmt.Errorf(" must be one of %s", strings.Join(s.Enum, ", "))
		}
		if s.Type == "string" {
			return nil
		}
	case bool:
		if s.Type == "boolean" {
			return nil
		}
	case float64:
		if s.Minimum != nil && value < *s.Minimum {
			return fmt.Errorf(" must be at least %v", *s.Minimum)
		}
		if s.Type == "number" || s.Type == "integer" && value == math.Trunc(value) {
			return nil
		}
	case []any:
		if s.Type == "array" {
			return s.checkItems(value, ignored)
		}
	case map[string]any:
		if s.Type == "object" {
			return s.checkMembers(value, ignored)
		}
	}
	return fmt.Errorf(" must be of type %s", s.Type)
}

func (s *schema) checkItems(items []any, ignored *[]string) error {
	if len(items) < s.MinItems {
		return fmt.Errorf(" must have at least %d item", s.MinItems)
	}
	for i, item := range items {
		if err := s.Items.check(item, ignored); err != nil {
			return fmt.Errorf("[%d]%w", i, err)
		}
	}
	return nil
}

func (s *schema) checkMembers(members map[string]any, ignored *[]string) error {
	for name, value := range members {
		var err error
		switch member := s.Properties[name]; {
		case s.Values != nil:
			err = s.Values.check(value, ignored)
		case s.Properties == nil: // any object will do
		case member == nil:
			if err = s.checkUnknown(name, value); len(*ignored) >= maxIgnored {
				err = fmt.Errorf(" is one of more than %d unknown arguments", maxIgnored)
			}
			*ignored = append(*ignored, name)
		case value != nil: // models send null for an optional argument
			err = member.check(value, ignored)
		}
		if err != nil {
			return fmt.Errorf(".%s%w", printable.Clip(name), err)
		}
	}
	// This comes second, since what is missing may only be misspelled.
	for _, name := range s.Required {
		if members[name] == nil {
			return fmt.Errorf(".%s is required", name)
		}
	}
	return nil
}
