// This file takes the place of the manager and of SetupWebhookWithManager.
package main

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"tollgate.dev/sdk/admission"
	"tollgate.dev/sdk/tollgate"
)

func main() {
	tollgate.Run(tollgate.Policy{
		Validator: admission.WithValidator[corev1.Pod](&PodValidator{}),
		Mutator:   admission.WithDefaulter[corev1.Pod](&PodDefaulter{Memory: resource.MustParse("64Mi")}),
	})
}
