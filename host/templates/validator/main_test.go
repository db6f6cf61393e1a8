package main

import (
	"testing"

	"tollgate.dev/sdk/tollgatetest"
)

func TestDeniesAPodWithoutTheLabel(t *testing.T) {
	result := tollgatetest.Validate(t, policy, tollgatetest.Request{
		Object: `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}`,
	})
	if result.Allowed {
		t.Error("the pod was allowed")
	}
}
