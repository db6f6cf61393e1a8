// Package authorizer asks the cluster what a user may do.
//
// The Policy needs `capabilities: {authorizer: true}`. A check that gets no answer ends the
// evaluation as a fault. A native test has no authorizer, so cover it with a PolicyTest.
package authorizer

import (
	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
	"tollgate.dev/sdk/tollgate"
)

// A Resource is what a user wants to act on, and how.
type Resource struct {
	Verb        string `json:"verb,omitempty"`
	Group       string `json:"group,omitempty"`
	Version     string `json:"version,omitempty"`
	Resource    string `json:"resource,omitempty"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace,omitempty"`
	Name        string `json:"name,omitempty"`
}

// Access is the status of a SubjectAccessReview.
type Access struct {
	Allowed bool `json:"allowed"`
	// Reason is the authorizer's, if it gave one.
	Reason string `json:"reason"`
	// EvaluationError is one that the authorizer met on its way to this answer.
	EvaluationError string `json:"evaluationError"`
}

type review struct {
	User     string              `json:"user,omitempty"`
	UID      string              `json:"uid,omitempty"`
	Groups   []string            `json:"groups,omitempty"`
	Extra    map[string][]string `json:"extra,omitempty"`
	Resource Resource            `json:"resourceAttributes"`
}

// The plans are made when the module is built, and not in each request.
func init() {
	codec.PlanFor[review]()
	codec.PlanFor[Access]()
}

// Can asks whether a user may act on a resource.
func Can(user tollgate.UserInfo, resource Resource) (*Access, error) {
	return Check(review{user.Username, user.UID, user.Groups, user.Extra, resource})
}

// Check takes the spec of any SubjectAccessReview, such as k8s.io/api's SubjectAccessReviewSpec.
func Check(spec any) (*Access, error) {
	question, err := codec.Marshal(spec)
	if err != nil {
		return nil, err
	}
	answer, err := host.Authorize(question)
	if err != nil {
		return nil, err
	}
	return codec.Decode[Access](answer)
}
