// Package tollgatetest calls a policy from `go test`, by the same code as its module does.
//
// An object is any value that can be written as JSON, or a string of JSON. The policy always gets
// the whole object, so cover what it lists in Reads with a PolicyTest.
package tollgatetest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
	"tollgate.dev/sdk/internal/patch"
	"tollgate.dev/sdk/tollgate"
)

// A Request is what a policy is asked. One with both objects is an UPDATE, and one with only
// OldObject a DELETE.
type Request struct {
	Object    any
	OldObject any
	// Envelope gets any operation, kind, name and namespace that it lacks from the objects.
	Envelope tollgate.Envelope
	// Settings are read and checked as spec.settings are.
	Settings any
	// Cluster holds the objects that look-ups find.
	Cluster []any
}

// A Result is a policy's answer.
type Result struct {
	tollgate.Verdict
	// Patch is a mutator's JSON Patch, or "" if it changed nothing.
	Patch string
	// JSON is the object with that patch applied.
	JSON string
}

// Validate calls the policy's validator, and fails the test if that returns an error.
func Validate(t testing.TB, policy tollgate.Policy, request Request) Result {
	t.Helper()
	result, err := TryValidate(policy, request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// Mutate calls the policy's mutator, and fails the test if that returns an error.
func Mutate(t testing.TB, policy tollgate.Policy, request Request) Result {
	t.Helper()
	result, err := TryMutate(policy, request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// TryValidate is Validate for a test that expects an error, such as refused settings.
func TryValidate(policy tollgate.Policy, request Request) (Result, error) {
	module, err := policy.Module()
	if err != nil {
		return Result{}, err
	}
	if module.Validate == nil {
		return Result{}, errors.New("the policy has no Validator")
	}
	return admit(module, module.Validate, request)
}

// TryMutate is Mutate for a test that expects an error.
func TryMutate(policy tollgate.Policy, request Request) (Result, error) {
	module, err := policy.Module()
	if err != nil {
		return Result{}, err
	}
	if module.Mutate == nil {
		return Result{}, errors.New("the policy has no Mutator")
	}
	return admit(module, module.Mutate, request)
}

// Decode reads the mutated object as a T.
func Decode[T any](t testing.TB, result Result) *T {
	t.Helper()
	object, err := codec.Decode[T](result.JSON)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// clusterLock makes parallel tests take turns, since look-ups find their objects in one variable.
var clusterLock sync.Mutex

func admit(module *host.Module, judge host.Admit, request Request) (Result, error) {
	sent, err := request.encode()
	if err != nil {
		return Result{}, err
	}
	text, err := toJSON(request.Settings)
	if err != nil {
		return Result{}, fmt.Errorf("Settings: %w", err)
	}
	settings, err := module.Configure(cmp.Or(text, "{}"))
	if err != nil {
		return Result{}, fmt.Errorf("the settings are refused: %w", err)
	}
	cluster, err := request.cluster()
	if err != nil {
		return Result{}, err
	}

	clusterLock.Lock()
	defer clusterLock.Unlock()
	host.Cluster.Store(&cluster)
	defer host.Cluster.Store(nil)
	for _, function := range host.BeforeRequest {
		function()
	}
	response, err := judge(sent, settings)
	if err != nil {
		return Result{}, err
	}
	result := Result{
		Verdict: tollgate.Verdict{
			Allowed:          response.Allowed,
			Message:          response.Message,
			Code:             response.Code,
			Reason:           response.Reason,
			Warnings:         response.Warnings,
			AuditAnnotations: response.AuditAnnotations,
		},
		Patch: response.Patch,
	}
	result.JSON, err = patch.Apply(sent.Object, response.Patch)
	return result, err
}

func (r Request) encode() (sent host.Request, err error) {
	if sent.Object, err = toJSON(r.Object); err != nil {
		return sent, fmt.Errorf("Object: %w", err)
	}
	if sent.OldObject, err = toJSON(r.OldObject); err != nil {
		return sent, fmt.Errorf("OldObject: %w", err)
	}
	subject, err := codec.Parse(cmp.Or(sent.Object, sent.OldObject))
	if err != nil {
		return sent, errors.New("the request has neither an Object nor an OldObject")
	}

	envelope := r.Envelope
	operation := tollgate.Update
	if sent.OldObject == "" {
		operation = tollgate.Create
	} else if sent.Object == "" {
		operation = tollgate.Delete
	}
	envelope.Operation = cmp.Or(envelope.Operation, operation)
	envelope.Kind = cmp.Or(envelope.Kind, kindOf(&subject))
	envelope.Name = cmp.Or(envelope.Name, subject.Member("metadata").Member("name").Text)
	envelope.Namespace = cmp.Or(envelope.Namespace, subject.Member("metadata").Member("namespace").Text)
	// A policy on pods allows any other kind, so a test without one would pass whatever it says.
	if envelope.Kind.Kind == "" || envelope.Kind.Version == "" {
		return sent, errors.New("the object needs its apiVersion and kind, or else set Envelope.Kind")
	}
	sent.Envelope, err = codec.Marshal(envelope)
	return sent, err
}

func (r Request) cluster() ([]codec.Node, error) {
	objects := make([]codec.Node, len(r.Cluster))
	for i, object := range r.Cluster {
		text, err := toJSON(object)
		if err == nil {
			objects[i], err = codec.Parse(text)
		}
		if err != nil {
			return nil, fmt.Errorf("Cluster[%d]: %w", i, err)
		}
		if kind := kindOf(&objects[i]); kind.Kind == "" || kind.Version == "" {
			return nil, fmt.Errorf("Cluster[%d] needs its apiVersion and kind", i)
		}
	}
	return objects, nil
}

func kindOf(object *codec.Node) tollgate.GroupVersionKind {
	kind := tollgate.GroupVersionKind{
		Version: object.Member("apiVersion").Text,
		Kind:    object.Member("kind").Text,
	}
	if group, version, hasGroup := strings.Cut(kind.Version, "/"); hasGroup {
		kind.Group = group
		kind.Version = version
	}
	return kind
}

// toJSON returns "" for nil.
func toJSON(value any) (string, error) {
	if text, ok := value.(string); ok {
		_, err := codec.Parse(text)
		return text, err
	}
	text, err := codec.Marshal(value)
	if text == "null" {
		return "", err
	}
	return text, err
}
