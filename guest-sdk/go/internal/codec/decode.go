package codec

import (
	"encoding"
	"encoding/base64"
	"reflect"
	"strconv"
	"strings"
)

// Decode reads text into what target points to, which must be of the plan's type. A null, or a
// member that the type lacks, is passed over.
func (p *Plan) Decode(text string, target any) error {
	d := decoder{scanner: scanner{text: text}}
	d.value(p, reflect.ValueOf(target).Elem())
	return d.finish()
}

// DecodeStrictly is Decode, except that a member that the type lacks is an error.
func (p *Plan) DecodeStrictly(text string, target any) error {
	d := decoder{scanner: scanner{text: text}, isStrict: true}
	d.value(p, reflect.ValueOf(target).Elem())
	return d.finish()
}

// Decode reads text as a new T.
func Decode[T any](text string) (*T, error) {
	value := new(T)
	if err := PlanFor[T]().Decode(text, value); err != nil {
		return nil, err
	}
	return value, nil
}

type decoder struct {
	scanner
	isStrict bool
}

func (d *decoder) value(p *Plan, v reflect.Value) {
	if d.peek() == 'n' && d.null() {
		return
	}
	if p.reads != byKind {
		d.custom(p, v)
		return
	}
	switch p.kind {
	case reflect.String:
		if p.isNumber {
			v.SetString(d.number())
		} else {
			v.SetString(d.string())
		}
	case reflect.Struct:
		d.structure(p, v)
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(p.elem.typ))
		}
		d.value(p.elem, v.Elem())
	case reflect.Slice:
		d.slice(p, v)
	case reflect.Array:
		d.array(p, v)
	case reflect.Map:
		d.mapping(p, v)
	case reflect.Bool:
		v.SetBool(d.boolean())
	case reflect.Interface:
		if v.NumMethod() > 0 {
			d.fail("cannot be read as " + p.typ.String())
		} else if value := d.any(); value != nil {
			v.Set(reflect.ValueOf(value))
		}
	default:
		d.setNumber(p, v, d.literal())
	}
}

// custom leaves a value to its type's own method.
func (d *decoder) custom(p *Plan, v reflect.Value) {
	if p.reads == asText {
		d.setText(v, d.string())
	} else if text := d.skip(); d.err == nil {
		if err := v.Addr().Interface().(unmarshaler).UnmarshalJSON([]byte(text)); err != nil {
			d.fail(err.Error())
		}
	}
}

func (d *decoder) setText(v reflect.Value, text string) {
	if d.err != nil {
		return
	}
	if err := v.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text)); err != nil {
		d.fail(err.Error())
	}
}

func (d *decoder) setNumber(p *Plan, v reflect.Value, text string) {
	switch {
	case v.CanInt():
		if n, err := strconv.ParseInt(text, 10, 64); err == nil && !v.OverflowInt(n) {
			v.SetInt(n)
			return
		}
	case v.CanUint():
		if n, err := strconv.ParseUint(text, 10, 64); err == nil && !v.OverflowUint(n) {
			v.SetUint(n)
			return
		}
	case v.CanFloat():
		if n, err := strconv.ParseFloat(text, p.typ.Bits()); err == nil {
			v.SetFloat(n)
			return
		}
	default:
		d.fail("cannot be read as " + p.typ.String())
	}
	d.fail("expected a number of type " + p.kind.String())
}

func (s *scanner) boolean() bool {
	text := s.literal()
	if text != "true" && text != "false" {
		s.fail("expected true or false")
	}
	return text == "true"
}

// number returns the text of a number.
func (s *scanner) number() string {
	text := s.literal()
	if _, err := strconv.ParseFloat(text, 64); err != nil {
		s.fail("expected a number")
	}
	return text
}

func (d *decoder) structure(p *Plan, v reflect.Value) {
	next := 0
	for more := d.open('{', "an object"); more; more = d.more('}') {
		key := d.key()
		if at := p.fieldNamed(key, next); at >= 0 {
			d.field(&p.fields[at], v)
			next = at + 1
		} else if d.isStrict {
			d.fail("unknown field; expected " + p.fieldNames())
		} else {
			d.skip()
		}
		if d.err != nil {
			d.failedIn(key)
			return
		}
	}
}

// fieldNamed searches from the likeliest index, since members mostly come in the fields' order.
func (p *Plan) fieldNamed(name string, likeliest int) int {
	fields := p.fields
	for i := likeliest; i < len(fields); i++ {
		if fields[i].name == name {
			return i
		}
	}
	for i := range likeliest {
		if fields[i].name == name {
			return i
		}
	}
	return -1
}

func (p *Plan) fieldNames() string {
	if len(p.fields) == 0 {
		return "none"
	}
	names := make([]string, len(p.fields))
	for i := range p.fields {
		names[i] = p.fields[i].name
	}
	return "one of " + strings.Join(names, ", ")
}

func (d *decoder) field(f *field, v reflect.Value) {
	v = v.Field(f.index[0])
	for _, i := range f.index[1:] {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() && !v.CanSet() {
				d.fail("lies behind an embedded pointer to an unexported struct")
				return
			}
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	if !f.isQuoted || d.peek() == 'n' {
		d.value(f.plan, v)
		return
	}
	quoted := decoder{scanner: scanner{text: d.string()}}
	quoted.value(f.plan, v)
	if quoted.finish() != nil {
		d.fail(quoted.err.Message + ", in a string")
	}
}

func (d *decoder) slice(p *Plan, v reflect.Value) {
	if p.isBytes && d.peek() == '"' {
		bytes, err := base64.StdEncoding.DecodeString(d.string())
		if err != nil {
			d.fail("expected base64")
		}
		v.SetBytes(bytes)
		return
	}
	v.SetZero()
	length := 0
	for more := d.open('[', "a list"); more; more = d.more(']') {
		if length == v.Cap() {
			v.Grow(max(length, 4))
		}
		v.SetLen(length + 1)
		if d.value(p.elem, v.Index(length)); d.err != nil {
			d.failedAt(length)
			return
		}
		length++
	}
	if length == 0 {
		v.Set(reflect.MakeSlice(p.typ, 0, 0))
	}
}

func (d *decoder) array(p *Plan, v reflect.Value) {
	length := 0
	for more := d.open('[', "a list"); more; more = d.more(']') {
		if length == v.Len() {
			d.fail("expected at most " + strconv.Itoa(length) + " items")
			return
		}
		if d.value(p.elem, v.Index(length)); d.err != nil {
			d.failedAt(length)
			return
		}
		length++
	}
}

func (d *decoder) mapping(p *Plan, v reflect.Value) {
	if p.isStringMap {
		v.Set(reflect.ValueOf(d.stringMap()))
		return
	}
	v.Set(reflect.MakeMap(p.typ))
	key := reflect.New(p.key.typ).Elem()
	item := reflect.New(p.elem.typ).Elem()
	for more := d.open('{', "an object"); more; more = d.more('}') {
		name := d.key()
		switch {
		case p.key.reads == asText:
			key.SetZero()
			d.setText(key, name)
		case p.key.kind == reflect.String:
			key.SetString(name)
		default:
			d.setNumber(p.key, key, name)
		}
		item.SetZero()
		if d.value(p.elem, item); d.err != nil {
			d.failedIn(name)
			return
		}
		v.SetMapIndex(key, item)
	}
}

// stringMap reads labels and annotations without reflection.
func (s *scanner) stringMap() map[string]string {
	members := map[string]string{}
	for more := s.open('{', "an object"); more; more = s.more('}') {
		key := s.key()
		if s.peek() == 'n' && s.null() {
			members[key] = ""
		} else {
			members[key] = s.string()
		}
		if s.err != nil {
			s.failedIn(key)
			break
		}
	}
	return members
}

// any reads a value as Kubernetes reads an unstructured one: a number is an int64 if it can be, and
// otherwise a float64.
func (s *scanner) any() any {
	switch s.peek() {
	case '"':
		return s.string()
	case '{':
		members := map[string]any{}
		for more := s.open('{', "an object"); more; more = s.more('}') {
			key := s.key()
			members[key] = s.any()
		}
		return members
	case '[':
		items := []any{}
		for more := s.open('[', "a list"); more; more = s.more(']') {
			items = append(items, s.any())
		}
		return items
	case 't', 'f':
		return s.boolean()
	}
	if s.null() {
		return nil
	}
	text := s.literal()
	if integer, err := strconv.ParseInt(text, 10, 64); err == nil {
		return integer
	}
	float, err := strconv.ParseFloat(text, 64)
	if err != nil {
		s.fail("expected a number of type float64")
	}
	return float
}
