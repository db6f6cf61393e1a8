package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// A field is a member of a struct's JSON.
type field struct {
	name string
	// index leads through any embedded structs.
	index     []int
	plan      *Plan
	isTagged  bool
	omitEmpty bool
	omitZero  bool
	isQuoted  bool
}

// planFields returns a struct's fields in the order of their declaration, and by name.
func planFields(typ reflect.Type) ([]field, []*field) {
	all := collectFields(typ, nil, nil)
	var fields []field
	for i, candidate := range all {
		if isVisible(all, i) {
			candidate.plan = makePlan(typ.FieldByIndex(candidate.index).Type)
			fields = append(fields, candidate)
		}
	}
	sorted := make([]*field, len(fields))
	for i := range fields {
		sorted[i] = &fields[i]
	}
	slices.SortFunc(sorted, func(a, b *field) int { return cmp.Compare(a.name, b.name) })
	return fields, sorted
}

// collectFields lists the fields of a struct and of those that it embeds, even under equal names.
func collectFields(typ reflect.Type, index []int, outer []reflect.Type) []field {
	if slices.Contains(outer, typ) {
		return nil
	}
	var fields []field
	for i := range typ.NumField() {
		declared := typ.Field(i)
		target := declared.Type
		if target.Kind() == reflect.Pointer {
			target = target.Elem()
		}
		isEmbedded := declared.Anonymous && target.Kind() == reflect.Struct
		tag := declared.Tag.Get("json")
		if tag == "-" || !(declared.IsExported() || isEmbedded) {
			continue
		}
		name, rest, _ := strings.Cut(tag, ",")
		options := strings.Split(rest, ",")
		path := append(slices.Clip(index), i)
		if isEmbedded && name == "" {
			fields = append(fields, collectFields(target, path, append(outer, typ))...)
			continue
		}
		fields = append(fields, field{
			name:      cmp.Or(name, declared.Name),
			index:     path,
			isTagged:  name != "",
			omitEmpty: slices.Contains(options, "omitempty"),
			omitZero:  slices.Contains(options, "omitzero"),
			isQuoted:  slices.Contains(options, "string") && isScalar(target.Kind()),
		})
	}
	return fields
}

// isVisible applies Go's rule for equal names: the shallowest field wins, then the tagged one, and
// in a tie none does.
func isVisible(fields []field, at int) bool {
	own := fields[at]
	for i, other := range fields {
		if i == at || other.name != own.name || len(other.index) > len(own.index) {
			continue
		}
		if len(other.index) < len(own.index) || other.isTagged || !own.isTagged {
			return false
		}
	}
	return true
}

func isScalar(kind reflect.Kind) bool {
	return kind == reflect.String || reflect.Bool <= kind && kind <= reflect.Float64
}
