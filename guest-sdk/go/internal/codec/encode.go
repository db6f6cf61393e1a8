package codec

import (
	"encoding"
	"encoding/base64"
	"math"
	"reflect"
	"strconv"
)

// Encode returns the tree of what source points to, which must be of the plan's type.
func (p *Plan) Encode(source any) (Node, error) {
	var e encoder
	var node Node
	e.value(p, reflect.ValueOf(source).Elem(), &node)
	if e.err != nil {
		return Node{}, e.err
	}
	return node, nil
}

// Marshal returns the JSON of any value.
func Marshal(value any) (string, error) {
	node, err := PlanFor[any]().Encode(&value)
	return node.String(), err
}

type encoder struct {
	depth int
	err   *Error
}

func (e *encoder) fail(message string) {
	if e.err == nil {
		e.err = &Error{Message: message}
	}
}

func (e *encoder) value(p *Plan, v reflect.Value, node *Node) {
	if p.writes != byKind {
		e.custom(p, v, node)
		return
	}
	switch p.kind {
	case reflect.String:
		node.Kind = String
		node.Text = v.String()
		if p.isNumber {
			e.number(node)
		}
	case reflect.Bool:
		node.Kind = Literal
		node.Text = strconv.FormatBool(v.Bool())
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		if !v.IsNil() {
			e.nested(p, v, node)
		}
	case reflect.Struct, reflect.Array:
		e.nested(p, v, node)
	default:
		node.Kind = Literal
		node.Text = e.numberText(p, v)
	}
}

// nested writes a value that holds others, and stops at one that holds itself.
func (e *encoder) nested(p *Plan, v reflect.Value, node *Node) {
	// A level of JSON may be several of Go's, such as a pointer to a struct.
	if e.depth++; e.depth > 4*maxDepth {
		e.fail("nested too deeply")
	}
	switch {
	case e.err != nil:
	case p.kind == reflect.Pointer:
		e.value(p.elem, v.Elem(), node)
	case p.kind == reflect.Interface:
		e.value(planOf(v.Elem().Type()), v.Elem(), node)
	case p.kind == reflect.Struct:
		e.structure(p, v, node)
	case p.kind == reflect.Map:
		e.mapping(p, v, node)
	case p.isBytes:
		node.Kind = String
		node.Text = base64.StdEncoding.EncodeToString(v.Bytes())
	default:
		node.Kind = List
		node.Items = make([]Node, v.Len())
		for i := range node.Items {
			e.value(p.elem, v.Index(i), &node.Items[i])
		}
	}
	e.depth--
}

// custom leaves a value to its type's own method.
func (e *encoder) custom(p *Plan, v reflect.Value, node *Node) {
	var text []byte
	var err error
	if p.writes == asText {
		text, err = pointerTo(v).(encoding.TextMarshaler).MarshalText()
		node.Kind = String
		node.Text = string(text)
	} else if text, err = pointerTo(v).(marshaler).MarshalJSON(); err == nil {
		key := node.Key
		*node, err = Parse(string(text))
		node.Key = key
	}
	if err != nil {
		e.fail("cannot write a " + p.typ.String() + ": " + err.Error())
	}
}

// pointerTo returns a pointer to the value, or to a copy if it has no address, as in a map.
func pointerTo(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer.Interface()
}

// number turns the text of a json.Number into a literal.
func (e *encoder) number(node *Node) {
	node.Kind = Literal
	if node.Text == "" {
		node.Text = "0"
	}
	s := scanner{text: node.Text}
	if s.number(); s.finish() != nil {
		e.fail("a json.Number holds no number")
	}
}

func (e *encoder) numberText(p *Plan, v reflect.Value) string {
	switch {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	case !v.CanFloat():
		e.fail("cannot write a " + p.typ.String())
		return ""
	}
	size := math.Abs(v.Float())
	if math.IsNaN(size) || math.IsInf(size, 0) {
		e.fail("cannot write a number that is not finite")
	}
	notation := byte('f')
	if size != 0 && (size < 1e-6 || size >= 1e21) {
		notation = 'e'
	}
	return strconv.FormatFloat(v.Float(), notation, -1, p.typ.Bits())
}

func (e *encoder) structure(p *Plan, v reflect.Value, node *Node) {
	node.Kind = Object
	for _, f := range p.sorted {
		value, err := v.FieldByIndexErr(f.index)
		if err != nil {
			continue
		}
		// A zero struct or an emptied map stays in the tree. Otherwise clearing its last member would
		// look like removing it, with the members that the type lacks or the policy did not read.
		isOmitted := f.omitEmpty && isEmpty(value) || f.omitZero && isZero(value)
		if isOmitted && f.plan.kind != reflect.Struct && (f.plan.kind != reflect.Map || value.IsNil()) {
			continue
		}
		node.Items = append(node.Items, Node{Key: f.name})
		member := &node.Items[len(node.Items)-1]
		e.value(f.plan, value, member)
		member.Hidden = isOmitted
		if f.isQuoted && member.Kind != Null {
			member.Text = member.String()
			member.Kind = String
		}
	}
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map, reflect.Array:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}

func isZero(v reflect.Value) bool {
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		zeroer, ok := v.Interface().(interface{ IsZero() bool })
		return ok && zeroer.IsZero()
	}
	if zeroer, ok := pointerTo(v).(interface{ IsZero() bool }); ok {
		return zeroer.IsZero()
	}
	return v.IsZero()
}

func (e *encoder) mapping(p *Plan, v reflect.Value, node *Node) {
	node.Kind = Object
	node.Items = make([]Node, v.Len())
	entries := v.MapRange()
	for i := 0; entries.Next(); i++ {
		member := &node.Items[i]
		if p.key.kind == reflect.String {
			member.Key = entries.Key().String()
		} else {
			var key Node
			e.value(p.key, entries.Key(), &key)
			if key.Kind != String && key.Kind != Literal {
				e.fail("cannot write a " + p.typ.String())
			}
			member.Key = key.Text
		}
		e.value(p.elem, entries.Value(), member)
	}
	node.sortMembers()
}
