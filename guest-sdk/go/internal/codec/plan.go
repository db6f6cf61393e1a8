// Package codec reads and writes JSON by the struct tags of encoding/json.
//
// It exists for two reasons. encoding/json matches field names in any case, so an object could show
// a policy one value and the API server another. It also studies each type on first use, which in a
// fresh instance is every request. A Plan is made once, when the module is built.
package codec

import (
	"encoding"
	"reflect"
	"sync"
)

// maxDepth is how deeply a value may nest.
const maxDepth = 512

type unmarshaler interface{ UnmarshalJSON([]byte) error }

type marshaler interface{ MarshalJSON() ([]byte, error) }

// A format says whether a type reads or writes itself, and as what.
type format uint8

const (
	byKind format = iota
	asJSON
	asText
)

// A Plan says how one type is read and written.
type Plan struct {
	typ    reflect.Type
	kind   reflect.Kind
	reads  format
	writes format
	// elem is the plan for the items of a slice, an array or a map, or for a pointer's target.
	elem *Plan
	key  *Plan
	// fields are in the order of their declaration, which is how Kubernetes writes them.
	fields []field
	// sorted holds the same fields by name.
	sorted      []*field
	isBytes     bool
	isNumber    bool
	isStringMap bool
}

var (
	plans     = map[reflect.Type]*Plan{}
	plansLock sync.Mutex
)

// PlanFor returns the plan for T.
func PlanFor[T any]() *Plan {
	return planOf(reflect.TypeFor[T]())
}

func planOf(typ reflect.Type) *Plan {
	plansLock.Lock()
	defer plansLock.Unlock()
	return makePlan(typ)
}

func makePlan(typ reflect.Type) *Plan {
	if plan := plans[typ]; plan != nil {
		return plan
	}
	plan := &Plan{
		typ:    typ,
		kind:   typ.Kind(),
		reads:  formatOf[unmarshaler, encoding.TextUnmarshaler](typ),
		writes: formatOf[marshaler, encoding.TextMarshaler](typ),
	}
	// It is stored before its parts are made, since a type may hold itself.
	plans[typ] = plan
	if plan.reads != byKind && plan.writes != byKind {
		return plan
	}
	switch plan.kind {
	case reflect.Pointer, reflect.Array:
		plan.elem = makePlan(typ.Elem())
	case reflect.Slice:
		plan.elem = makePlan(typ.Elem())
		plan.isBytes = plan.elem.kind == reflect.Uint8 && plan.elem.writes == byKind
	case reflect.Map:
		plan.key = makePlan(typ.Key())
		plan.elem = makePlan(typ.Elem())
		plan.isStringMap = typ == reflect.TypeFor[map[string]string]()
	case reflect.Struct:
		plan.fields, plan.sorted = planFields(typ)
	case reflect.String:
		plan.isNumber = typ.PkgPath() == "encoding/json" && typ.Name() == "Number"
	}
	return plan
}

func formatOf[JSON, Text any](typ reflect.Type) format {
	switch pointer := reflect.PointerTo(typ); {
	case pointer.Implements(reflect.TypeFor[JSON]()):
		return asJSON
	case pointer.Implements(reflect.TypeFor[Text]()):
		return asText
	default:
		return byKind
	}
}
