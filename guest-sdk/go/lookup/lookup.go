// Package lookup reads other objects in the cluster, from a cache that may lag it by a moment.
//
// A kind must be in the Policy's spec.lookups. Asking for any other, or while its cache is
// unavailable, ends the evaluation as a fault. So an empty answer always means that there is no
// such object, and an error that an object does not fit the type.
package lookup

import (
	"fmt"

	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
)

// A Lister reads the objects of one kind as T.
type Lister[T any] struct {
	apiVersion string
	kind       string
	plan       *codec.Plan
}

// For returns a Lister. Keep it in a package's variable, so that T is studied when the module is
// built and not in each request:
//
//	var configMaps = lookup.For[corev1.ConfigMap]("v1", "ConfigMap")
func For[T any](apiVersion, kind string) Lister[T] {
	return Lister[T]{apiVersion, kind, codec.PlanFor[T]()}
}

// Get returns one object, or nil. The namespace of a cluster-scoped object is "".
func (l Lister[T]) Get(namespace, name string) (*T, error) {
	text := host.Get(l.apiVersion, l.kind, namespace, name)
	if text == "" {
		return nil, nil
	}
	objects, err := l.read([]string{text})
	if err != nil {
		return nil, err
	}
	return &objects[0], nil
}

// List returns the objects in one namespace, or for "" in all, ordered by namespace and name.
func (l Lister[T]) List(namespace string) ([]T, error) {
	return l.read(host.List(l.apiVersion, l.kind, namespace))
}

// Find returns the objects that have value at pointer, ordered by namespace and name. Unlike List,
// it costs the same however many objects there are.
//
// The pointer is a JSON Pointer without list indices, such as "/spec/rules/host". A number or a
// boolean is found by its JSON text.
func (l Lister[T]) Find(pointer, value string) ([]T, error) {
	return l.read(host.Find(l.apiVersion, l.kind, pointer, value))
}

func (l Lister[T]) read(texts []string) ([]T, error) {
	objects := make([]T, len(texts))
	for i, text := range texts {
		if err := l.plan.Decode(text, &objects[i]); err != nil {
			return nil, fmt.Errorf("cannot read a %s: %w", l.kind, err)
		}
	}
	return objects, nil
}

// MinorVersion returns the N of the cluster's Kubernetes 1.N, if that is known. It needs no grant.
func MinorVersion() (version int, isKnown bool) {
	return host.MinorVersion()
}
