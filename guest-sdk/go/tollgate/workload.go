package tollgate

import (
	"slices"
	"strings"

	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
)

// A shape says where a workload has its pod template.
type shape struct {
	keys []string
	// isFixed is true if an UPDATE cannot change the pod.
	isFixed bool
}

var (
	podShape        = shape{isFixed: true}
	controllerShape = shape{keys: []string{"spec", "template"}}
	jobShape        = shape{keys: controllerShape.keys, isFixed: true}
	cronJobShape    = shape{keys: []string{"spec", "jobTemplate", "spec", "template"}}
)

func shapeOf(kind GroupVersionKind) (shape, bool) {
	switch kind.Group + "/" + kind.Kind {
	case "/Pod":
		return podShape, true
	case "/ReplicationController", "apps/Deployment", "apps/ReplicaSet", "apps/StatefulSet", "apps/DaemonSet":
		return controllerShape, true
	case "batch/Job":
		return jobShape, true
	case "batch/CronJob":
		return cronJobShape, true
	}
	return shape{}, false
}

func (s shape) pointer() string {
	return strings.Join(append([]string{""}, s.keys...), "/")
}

func (s shape) path() string {
	return strings.Join(append(slices.Clip(s.keys), ""), ".")
}

// templates are the pod templates of a request's objects. Both are empty if it has no workload.
type templates struct {
	shape
	current codec.Raw
	old     codec.Raw
}

func templatesOf(sent host.Request, kind GroupVersionKind) templates {
	shape, isWorkload := shapeOf(kind)
	if !isWorkload {
		return templates{}
	}
	return templates{
		shape:   shape,
		current: codec.Raw(sent.Object).At(shape.keys...),
		old:     codec.Raw(sent.OldObject).At(shape.keys...),
	}
}

// ValidatePods makes a validator that sees the pod template of any workload as its object, such as
// a corev1.PodTemplateSpec. A Pod is its own template. Any other kind is allowed.
//
// An UPDATE that leaves the pod's spec as it was is allowed too, so that an object older than the
// policy can be scaled, or shed a finalizer. To judge changes of labels, use [Validate].
func ValidatePods[T, S any](validate Func[T, S]) *Validator {
	plan := codec.PlanFor[T]()
	return &Validator{settingsOf[S](), func(sent host.Request, settings any) (host.Response, error) {
		request, err := newRequest[T](sent)
		if err != nil {
			return host.Response{}, err
		}
		pods := templatesOf(sent, request.Kind)
		if pods.current == "" && pods.old == "" {
			return Allow().response(), nil
		}
		request.PodPath = pods.path()
		if err := request.readObjects(plan, pods.current, pods.old); err != nil {
			return host.Response{}, err
		}
		verdict, err := validate(request, settingsAs[S](settings))
		isUpdate := pods.current != "" && pods.old != ""
		if !verdict.Allowed && isUpdate && isSameJSON(pods.current.At("spec"), pods.old.At("spec")) {
			verdict = Allow()
		}
		return verdict.response(), err
	}}
}

// MutatePods makes a mutator that edits the pod template of any workload. The function is not
// called where a mutator must leave the template alone:
//
//   - in a workload other than a Pod that has a controller, which would undo the edit for ever;
//   - on UPDATE of a Pod or a Job, where the spec is immutable;
//   - on an UPDATE that leaves the template as it was, where an edit would start a rollout;
//   - in a kubelet's mirror pod, since the pod that really runs would not change.
func MutatePods[T, S any](mutate Func[T, S]) *Mutator {
	plan := codec.PlanFor[T]()
	return &Mutator{settingsOf[S](), func(sent host.Request, settings any) (host.Response, error) {
		request, err := newRequest[T](sent)
		if err != nil {
			return host.Response{}, err
		}
		pods := templatesOf(sent, request.Kind)
		if !pods.isEditable(codec.Raw(sent.Object)) {
			return Allow().response(), nil
		}
		request.PodPath = pods.path()
		if err := request.readObjects(plan, pods.current, pods.old); err != nil {
			return host.Response{}, err
		}
		return edit(plan, pods.pointer(), pods.current, request, settingsAs[S](settings), mutate)
	}}
}

func (t templates) isEditable(object codec.Raw) bool {
	if t.current == "" || t.old != "" && (t.isFixed || isSameJSON(t.current, t.old)) {
		return false
	}
	metadata := object.At("metadata")
	if len(t.keys) == 0 {
		return metadata.At("annotations", "kubernetes.io/config.mirror") == ""
	}
	return !slices.ContainsFunc(metadata.At("ownerReferences").Items(), func(owner codec.Raw) bool {
		return owner.At("controller") == "true"
	})
}

func isSameJSON(a, b codec.Raw) bool {
	if a == b {
		return true
	}
	first, err := codec.Parse(string(a))
	if err != nil {
		return false
	}
	second, err := codec.Parse(string(b))
	return err == nil && first.Equal(&second)
}
