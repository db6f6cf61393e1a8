//go:build !wasip1

package host

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"tollgate.dev/sdk/internal/codec"
)

// Serve ends a native program, which cannot be a policy.
func Serve(_ *Module, err error) {
	fmt.Fprintln(os.Stderr, cmp.Or(err, errors.New("this is a Tollgate policy; run `tollgate build`")))
	os.Exit(2)
}

// Log writes to standard error.
func Log(level int, message string) {
	fmt.Fprintln(os.Stderr, []string{"DEBUG", "INFO", "WARN", "ERROR"}[level], message)
}

func metadata(object *codec.Node, field string) string {
	return object.Member("metadata").Member(field).Text
}

func selectObjects(apiVersion, kind string, isWanted func(*codec.Node) bool) []string {
	var objects []codec.Node
	if cluster := Cluster.Load(); cluster != nil {
		objects = slices.Clone(*cluster)
	}
	slices.SortFunc(objects, func(a, b codec.Node) int {
		return cmp.Or(
			cmp.Compare(metadata(&a, "namespace"), metadata(&b, "namespace")),
			cmp.Compare(metadata(&a, "name"), metadata(&b, "name")))
	})
	var found []string
	for _, object := range objects {
		isOfKind := object.Member("apiVersion").Text == apiVersion && object.Member("kind").Text == kind
		if isOfKind && isWanted(&object) {
			found = append(found, object.String())
		}
	}
	return found
}

// Get returns an object's JSON, or "" if there is no such object.
func Get(apiVersion, kind, namespace, name string) string {
	return cmp.Or(selectObjects(apiVersion, kind, func(object *codec.Node) bool {
		return metadata(object, "namespace") == namespace && metadata(object, "name") == name
	})...)
}

// List returns the objects in one namespace, or for "" in all.
func List(apiVersion, kind, namespace string) []string {
	return selectObjects(apiVersion, kind, func(object *codec.Node) bool {
		return namespace == "" || metadata(object, "namespace") == namespace
	})
}

// Find returns the objects that have value at pointer.
func Find(apiVersion, kind, pointer, value string) []string {
	keys := strings.Split(pointer, "/")[1:]
	return selectObjects(apiVersion, kind, func(object *codec.Node) bool {
		return holds(object, keys, value)
	})
}

func holds(node *codec.Node, keys []string, value string) bool {
	if node.Kind == codec.List {
		return slices.ContainsFunc(node.Items, func(item codec.Node) bool {
			return holds(&item, keys, value)
		})
	}
	if len(keys) > 0 {
		key := strings.NewReplacer("~1", "/", "~0", "~").Replace(keys[0])
		return holds(node.Member(key), keys[1:], value)
	}
	return (node.Kind == codec.String || node.Kind == codec.Literal) && node.Text == value
}

// MinorVersion is never known in a native test.
func MinorVersion() (int, bool) { return 0, false }

var (
	errNoAuthorizer = errors.New("a native test has no authorizer; give the answer in a PolicyTest's context")
	errNoRegistry   = errors.New("a native test has no registry; give an ImageFixture in a PolicyTest")
)

// Authorize fails, as do the calls to a registry.
func Authorize(string) (string, error) { return "", errNoAuthorizer }

func Digests([]string) ([]string, error) { return nil, errNoRegistry }

func Manifest(string) (string, error) { return "", errNoRegistry }

func Config(string, string) (string, error) { return "", errNoRegistry }

func Verify([]Check) ([]string, error) { return nil, errNoRegistry }

// Send fails, since a native test has no network.
func Send(Call) (Reply, error) {
	return Reply{}, errors.New("a native test has no network; give an HttpFixture in a PolicyTest")
}
