package tollgate

import (
	"fmt"

	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
)

// A Request is an admission request whose objects are read as T: a struct of your own, a type from
// k8s.io/api, or map[string]any. Fields that T lacks are passed over, and names match by case.
type Request[T any] struct {
	Envelope
	// Object is nil on DELETE.
	Object *T
	// OldObject is the stored object. It is nil on CREATE and CONNECT.
	OldObject *T
	// PodPath leads to the pod template in messages, as "spec.template." does for a Deployment. It
	// is set for [ValidatePods] and [MutatePods], and is empty for a Pod.
	PodPath string
}

// An Envelope says who asks for what. Its fields are those of admission.k8s.io/v1.
type Envelope struct {
	UID         string               `json:"uid"`
	Kind        GroupVersionKind     `json:"kind"`
	Resource    GroupVersionResource `json:"resource"`
	SubResource string               `json:"subResource"`
	// Name is empty in the mutating phase for an object with only generateName.
	Name string `json:"name"`
	// Namespace is the one to use, since the object may lack its own.
	Namespace string    `json:"namespace"`
	Operation Operation `json:"operation"`
	UserInfo  UserInfo  `json:"userInfo"`
	DryRun    bool      `json:"dryRun"`
	// Options are the CreateOptions, UpdateOptions or DeleteOptions.
	Options map[string]any `json:"options"`
}

// An Operation is what a request does.
type Operation string

// The operations.
const (
	Create  Operation = "CREATE"
	Update  Operation = "UPDATE"
	Delete  Operation = "DELETE"
	Connect Operation = "CONNECT"
)

// A GroupVersionKind names a kind. The core group is "".
type GroupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

// A GroupVersionResource names a resource. The core group is "".
type GroupVersionResource struct {
	Group    string `json:"group"`
	Version  string `json:"version"`
	Resource string `json:"resource"`
}

// UserInfo is who made a request.
type UserInfo struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

var envelopePlan = codec.PlanFor[Envelope]()

// newRequest reads the envelope, and leaves the objects to readObjects.
func newRequest[T any](sent host.Request) (*Request[T], error) {
	request := new(Request[T])
	if err := envelopePlan.Decode(sent.Envelope, &request.Envelope); err != nil {
		return nil, fmt.Errorf("cannot read the request: %w", err)
	}
	return request, nil
}

func (r *Request[T]) readObjects(plan *codec.Plan, object, oldObject codec.Raw) error {
	if object != "" {
		r.Object = new(T)
		if err := plan.Decode(string(object), r.Object); err != nil {
			return fmt.Errorf("cannot read the object: %w", err)
		}
	}
	if oldObject != "" {
		r.OldObject = new(T)
		if err := plan.Decode(string(oldObject), r.OldObject); err != nil {
			return fmt.Errorf("cannot read the old object: %w", err)
		}
	}
	return nil
}
