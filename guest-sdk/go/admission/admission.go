// Package admission runs the validators and defaulters of controller-runtime as a Tollgate policy.
//
// It has the names that their bodies use from controller-runtime's own package admission, so that
// changing the import is enough. It depends on neither controller-runtime nor Kubernetes' modules.
package admission

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"tollgate.dev/sdk/tollgate"
)

// Warnings are shown to the client.
type Warnings []string

// A Request says who asks for what.
type Request = tollgate.Envelope

type requestKey struct{}

// NewContextWithRequest returns a context that carries the request, for tests.
func NewContextWithRequest(ctx context.Context, request Request) context.Context {
	return context.WithValue(ctx, requestKey{}, request)
}

// RequestFromContext returns the request that a validator or a defaulter was called for.
func RequestFromContext(ctx context.Context) (Request, error) {
	request, ok := ctx.Value(requestKey{}).(Request)
	if !ok {
		return Request{}, errors.New("the context has no admission request")
	}
	return request, nil
}

// A Validator is controller-runtime's Validator, or with runtime.Object for O its CustomValidator.
type Validator[O any, W ~[]string] interface {
	ValidateCreate(ctx context.Context, object O) (W, error)
	ValidateUpdate(ctx context.Context, oldObject, newObject O) (W, error)
	ValidateDelete(ctx context.Context, object O) (W, error)
}

// A Defaulter is controller-runtime's Defaulter, or with runtime.Object for O its CustomDefaulter.
type Defaulter[O any] interface {
	Default(ctx context.Context, object O) error
}

// WithValidator runs a validator on objects of type T, as in WithValidator[corev1.Pod](v). As in
// controller-runtime, an error denies the request.
func WithValidator[T, O any, W ~[]string](validator Validator[O, W]) *tollgate.Validator {
	mustTake[T, O]()
	return tollgate.Validate(func(request *tollgate.Request[T], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
		ctx := NewContextWithRequest(context.Background(), request.Envelope)
		object := any(request.Object).(O)
		oldObject := any(request.OldObject).(O)
		var warnings W
		var err error
		switch request.Operation {
		case tollgate.Create:
			warnings, err = validator.ValidateCreate(ctx, object)
		case tollgate.Update:
			warnings, err = validator.ValidateUpdate(ctx, oldObject, object)
		case tollgate.Delete:
			warnings, err = validator.ValidateDelete(ctx, oldObject)
		case tollgate.Connect:
		default:
			return tollgate.Verdict{}, fmt.Errorf("unknown operation %q", request.Operation)
		}
		verdict := verdictOf(err)
		verdict.Warnings = warnings
		return verdict, nil
	})
}

// WithDefaulter runs a defaulter on objects of type T. As in controller-runtime, an error denies
// the request, and a DELETE is allowed unseen.
func WithDefaulter[T, O any](defaulter Defaulter[O]) *tollgate.Mutator {
	mustTake[T, O]()
	return tollgate.Mutate(func(request *tollgate.Request[T], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
		if request.Object == nil {
			return tollgate.Allow(), nil
		}
		ctx := NewContextWithRequest(context.Background(), request.Envelope)
		return verdictOf(defaulter.Default(ctx, any(request.Object).(O))), nil
	})
}

// mustTake stops the build if the methods cannot be given a *T.
func mustTake[T, O any]() {
	if _, ok := any((*T)(nil)).(O); !ok {
		panic(fmt.Sprintf("the methods take a %v, not a *%v", reflect.TypeFor[O](), reflect.TypeFor[T]()))
	}
}

func verdictOf(err error) tollgate.Verdict {
	if err == nil {
		return tollgate.Allow()
	}
	verdict := tollgate.Deny(err.Error())
	verdict.Code, verdict.Reason = statusOf(err)
	return verdict
}

// statusOf finds the code and reason of a StatusError from k8s.io/apimachinery. It goes by the
// names of the fields, so that the SDK need not depend on that module.
func statusOf(err error) (code int, reason string) {
	for ; err != nil; err = errors.Unwrap(err) {
		status := member(reflect.Indirect(reflect.ValueOf(err)), "ErrStatus")
		code := member(status, "Code")
		reason := member(status, "Reason")
		if code.CanInt() && reason.Kind() == reflect.String {
			return int(code.Int()), reason.String()
		}
	}
	return 0, ""
}

func member(value reflect.Value, name string) reflect.Value {
	if value.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	return value.FieldByName(name)
}
