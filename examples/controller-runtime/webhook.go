package main

// This file is as it would be under controller-runtime, apart from the import of admission.

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"tollgate.dev/sdk/admission"
)

const traceAnnotation = "example.com/trace"

// PodDefaulter gives each container a request for memory, and the pod an identifier for traces.
type PodDefaulter struct {
	Memory resource.Quantity
}

func (d *PodDefaulter) Default(_ context.Context, pod *corev1.Pod) error {
	for i := range pod.Spec.Containers {
		resources := &pod.Spec.Containers[i].Resources
		if _, ok := resources.Requests[corev1.ResourceMemory]; ok {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[corev1.ResourceMemory] = d.Memory
	}
	if pod.Annotations[traceAnnotation] == "generate" {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, traceAnnotation, rand.String(16))
	}
	return nil
}

// PodValidator refuses the tag latest, and a change of team.
type PodValidator struct{}

func (v *PodValidator) ValidateCreate(_ context.Context, pod *corev1.Pod) (admission.Warnings, error) {
	var warnings admission.Warnings
	if pod.Labels["team"] == "" {
		warnings = append(warnings, "the pod has no team")
	}
	var errs field.ErrorList
	for i, container := range pod.Spec.Containers {
		if strings.HasSuffix(container.Image, ":latest") {
			path := field.NewPath("spec", "containers").Index(i).Child("image")
			errs = append(errs, field.Invalid(path, container.Image, "must name a version"))
		}
	}
	if len(errs) > 0 {
		return warnings, apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, pod.Name, errs)
	}
	return warnings, nil
}

func (v *PodValidator) ValidateUpdate(ctx context.Context, oldPod, pod *corev1.Pod) (admission.Warnings, error) {
	if oldPod.Labels["team"] == pod.Labels["team"] {
		return nil, nil
	}
	request, err := admission.RequestFromContext(ctx)
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%s may not change the pod's team", request.UserInfo.Username)
}

func (v *PodValidator) ValidateDelete(context.Context, *corev1.Pod) (admission.Warnings, error) {
	return nil, nil
}
