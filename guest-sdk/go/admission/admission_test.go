package admission_test

import (
	"context"
	"fmt"
	"testing"

	"tollgate.dev/sdk/admission"
	"tollgate.dev/sdk/tollgate"
	"tollgate.dev/sdk/tollgatetest"
)

type widget struct {
	Size int `json:"size"`
}

// statusError has the fields of k8s.io/apimachinery's.
type statusError struct {
	ErrStatus struct {
		Code   int32
		Reason string
	}
}

func (*statusError) Error() string { return "shrunk" }

// webhook takes any object, as a CustomValidator takes a runtime.Object.
type webhook struct{}

func (webhook) ValidateCreate(ctx context.Context, object any) (admission.Warnings, error) {
	request, err := admission.RequestFromContext(ctx)
	return admission.Warnings{fmt.Sprint(request.Operation, object)}, err
}

func (webhook) ValidateUpdate(_ context.Context, oldObject, object any) (admission.Warnings, error) {
	status := &statusError{}
	status.ErrStatus.Code = 422
	status.ErrStatus.Reason = "Invalid"
	return nil, fmt.Errorf("%v to %v: %w", oldObject, object, status)
}

func (webhook) ValidateDelete(_ context.Context, object any) (admission.Warnings, error) {
	return nil, fmt.Errorf("keep %v", object)
}

func (webhook) Default(_ context.Context, object *widget) error {
	object.Size++
	return nil
}

func TestEachOperationReachesItsMethod(t *testing.T) {
	policy := tollgate.Policy{
		Validator: admission.WithValidator[widget](webhook{}),
		Mutator:   admission.WithDefaulter[widget](webhook{}),
	}
	const one = `{"apiVersion": "example.com/v1", "kind": "Widget", "size": 1}`
	const two = `{"apiVersion": "example.com/v1", "kind": "Widget", "size": 2}`
	const grown = `[{"op":"replace","path":"/size","value":2}]`
	for _, test := range []struct {
		request        tollgatetest.Request
		verdict, patch string
	}{
		{tollgatetest.Request{Object: one}, "{true  0  [CREATE&{1}] map[]}", grown},
		{tollgatetest.Request{Object: one, OldObject: two}, "{false &{2} to &{1}: shrunk 422 Invalid [] map[]}", grown},
		{tollgatetest.Request{OldObject: two}, "{false keep &{2} 0  [] map[]}", ""},
	} {
		if got := fmt.Sprint(tollgatetest.Validate(t, policy, test.request).Verdict); got != test.verdict {
			t.Errorf("got %s; want %s", got, test.verdict)
		}
		if got := tollgatetest.Mutate(t, policy, test.request).Patch; got != test.patch {
			t.Errorf("got %s; want %s", got, test.patch)
		}
	}
}
