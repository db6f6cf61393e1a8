// The rule of std:no-privileged, on the whole of k8s.io/api's Pod.
package main

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"tollgate.dev/sdk/tollgate"
)

func validate(request *tollgate.Request[corev1.Pod], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
	var violations []string
	judge := func(name string, context *corev1.SecurityContext) {
		if context != nil && context.Privileged != nil && *context.Privileged {
			violations = append(violations, fmt.Sprintf("container %q is privileged", name))
		}
	}
	spec := &request.Object.Spec
	for _, container := range spec.Containers {
		judge(container.Name, container.SecurityContext)
	}
	for _, container := range spec.InitContainers {
		judge(container.Name, container.SecurityContext)
	}
	for _, container := range spec.EphemeralContainers {
		judge(container.Name, container.SecurityContext)
	}
	return tollgate.FromViolations(violations), nil
}

func main() {
	tollgate.Run(tollgate.Policy{
		Validator: tollgate.Validate(validate),
		Rules: []tollgate.Rule{{
			APIGroups:   []string{""},
			APIVersions: []string{"v1"},
			Resources:   []string{"pods"},
			Operations:  []tollgate.Operation{tollgate.Create},
		}},
	})
}
