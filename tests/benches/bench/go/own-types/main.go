// The rule of std:no-privileged, on structs that name only what it reads.
package main

import (
	"fmt"
	"slices"

	"tollgate.dev/sdk/tollgate"
)

type Pod struct {
	Spec struct {
		Containers          []Container `json:"containers"`
		InitContainers      []Container `json:"initContainers"`
		EphemeralContainers []Container `json:"ephemeralContainers"`
	} `json:"spec"`
}

type Container struct {
	Name            string `json:"name"`
	SecurityContext struct {
		Privileged bool `json:"privileged"`
	} `json:"securityContext"`
}

func validate(request *tollgate.Request[Pod], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
	spec := &request.Object.Spec
	var violations []string
	for _, container := range slices.Concat(spec.Containers, spec.InitContainers, spec.EphemeralContainers) {
		if container.SecurityContext.Privileged {
			violations = append(violations, fmt.Sprintf("container %q is privileged", container.Name))
		}
	}
	return tollgate.FromViolations(violations), nil
}

func main() {
	tollgate.Run(tollgate.Policy{
		Validator:       tollgate.ValidatePods(validate),
		Workloads:       true,
		ReadsContainers: []string{"/name", "/securityContext/privileged"},
	})
}
