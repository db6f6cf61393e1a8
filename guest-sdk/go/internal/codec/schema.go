package codec

import (
	"reflect"
	"slices"
)

// Schema returns the JSON Schema of what DecodeStrictly accepts. It says nothing of a type that
// reads itself, or of one inside itself.
func (p *Plan) Schema() map[string]any {
	return p.schema(nil)
}

func (p *Plan) schema(outer []*Plan) map[string]any {
	if p.reads == asJSON || p.kind == reflect.Interface || slices.Contains(outer, p) {
		return map[string]any{}
	}
	outer = append(outer, p)
	switch {
	case p.isNumber || p.kind == reflect.Float32 || p.kind == reflect.Float64:
		return map[string]any{"type": "number"}
	case p.reads == asText || p.kind == reflect.String || p.isBytes:
		return map[string]any{"type": "string"}
	case p.kind == reflect.Bool:
		return map[string]any{"type": "boolean"}
	case p.kind == reflect.Pointer:
		return p.elem.schema(outer)
	case p.kind == reflect.Slice || p.kind == reflect.Array:
		return map[string]any{"type": "array", "items": p.elem.schema(outer)}
	case p.kind == reflect.Map:
		return map[string]any{"type": "object", "additionalProperties": p.elem.schema(outer)}
	case p.kind == reflect.Struct:
		properties := map[string]any{}
		for _, f := range p.fields {
			properties[f.name] = f.plan.schema(outer)
			if f.isQuoted {
				properties[f.name] = map[string]any{"type": "string"}
			}
		}
		return map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
	default:
		return map[string]any{"type": "integer"}
	}
}
