package main

import (
	"testing"

	"tollgate.dev/sdk/tollgatetest"
)

func TestLabelsAPodWithoutAnOwner(t *testing.T) {
	result := tollgatetest.Mutate(t, policy, tollgatetest.Request{
		Object: `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}`,
	})
	pod := tollgatetest.Decode[Pod](t, result)
	if owner := pod.Metadata.Labels["owner"]; owner != "platform" {
		t.Errorf("the owner is %q", owner)
	}
}
