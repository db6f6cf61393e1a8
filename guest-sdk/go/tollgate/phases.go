package tollgate

import (
	"errors"
	"fmt"

	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
	"tollgate.dev/sdk/internal/patch"
)

// A Func judges a request whose objects are of type T, with settings of type S. See [NoSettings].
type Func[T, S any] func(request *Request[T], settings *S) (Verdict, error)

// A Validator allows or denies requests. [Validate] and [ValidatePods] make one.
type Validator struct {
	settings *settingsType
	admit    host.Admit
}

// A Mutator edits objects. [Mutate] and [MutatePods] make one.
type Mutator struct {
	settings *settingsType
	admit    host.Admit
}

// A Converter converts custom resources between versions. [Convert] makes one.
type Converter struct {
	settings *settingsType
	convert  host.Convert
}

// Validate makes a validator of a function.
func Validate[T, S any](validate Func[T, S]) *Validator {
	plan := codec.PlanFor[T]()
	return &Validator{settingsOf[S](), func(sent host.Request, settings any) (host.Response, error) {
		request, err := newRequest[T](sent)
		if err != nil {
			return host.Response{}, err
		}
		if err := request.readObjects(plan, codec.Raw(sent.Object), codec.Raw(sent.OldObject)); err != nil {
			return host.Response{}, err
		}
		verdict, err := validate(request, settingsAs[S](settings))
		return verdict.response(), err
	}}
}

// Mutate makes a mutator of a function that edits request.Object and allows the request.
//
// The patch holds only what the function changed. Fields that T lacks stay, also in the items of a
// list that is reordered, grown or shrunk.
func Mutate[T, S any](mutate Func[T, S]) *Mutator {
	plan := codec.PlanFor[T]()
	return &Mutator{settingsOf[S](), func(sent host.Request, settings any) (host.Response, error) {
		request, err := newRequest[T](sent)
		if err != nil {
			return host.Response{}, err
		}
		object := codec.Raw(sent.Object)
		if err := request.readObjects(plan, object, codec.Raw(sent.OldObject)); err != nil {
			return host.Response{}, err
		}
		return edit(plan, "", object, request, settingsAs[S](settings), mutate)
	}}
}

// edit runs a mutator whose request.Object was read from part, which lies at pointer in the object.
func edit[T, S any](
	plan *codec.Plan, pointer string, part codec.Raw, request *Request[T], settings *S, mutate Func[T, S],
) (host.Response, error) {
	if part == "" {
		verdict, err := mutate(request, settings)
		return verdict.response(), err
	}
	before, err := view(plan, request.Object)
	if err != nil {
		return host.Response{}, err
	}
	verdict, err := mutate(request, settings)
	response := verdict.response()
	if err != nil || !verdict.Allowed {
		return response, err
	}
	if request.Object == nil {
		return host.Response{}, errors.New("the mutator set the object to nil")
	}
	after, err := view(plan, request.Object)
	if err != nil {
		return host.Response{}, err
	}
	response.Patch, err = patch.Between(pointer, part, &before, &after)
	return response, err
}

// view returns what a typed object says, in a form that later edits cannot change.
func view(plan *codec.Plan, object any) (codec.Node, error) {
	node, err := plan.Encode(object)
	if err != nil {
		return node, fmt.Errorf("cannot write the object: %w", err)
	}
	node.DropNulls()
	return node, nil
}

// Convert makes a converter of a function that returns the object in the desired version, with its
// apiVersion set. It returns nil for a group and kind that it does not convert.
//
// The object is unstructured, as in k8s.io/apimachinery, so that no field is lost. A number is an
// int64 if it can be, and otherwise a float64.
func Convert[S any](
	convert func(object map[string]any, desiredAPIVersion string, settings *S) (map[string]any, error),
) *Converter {
	plan := codec.PlanFor[map[string]any]()
	return &Converter{settingsOf[S](), func(text, apiVersion string, settings any) (string, error) {
		var object map[string]any
		if err := plan.Decode(text, &object); err != nil {
			return "", fmt.Errorf("cannot read the object: %w", err)
		}
		converted, err := convert(object, apiVersion, settingsAs[S](settings))
		if err != nil || converted == nil {
			return "", err
		}
		node, err := plan.Encode(&converted)
		if err != nil {
			return "", fmt.Errorf("cannot write the object: %w", err)
		}
		return node.String(), nil
	}}
}
