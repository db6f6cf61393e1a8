package tollgate_test

import (
	"fmt"
	"strings"
	"testing"

	"tollgate.dev/sdk/tollgate"
	"tollgate.dev/sdk/tollgatetest"
)

type template struct {
	Spec struct {
		Hostname string `json:"hostname"`
	} `json:"spec"`
}

var onPods = tollgate.Policy{
	Validator: tollgate.ValidatePods(
		func(request *tollgate.Request[template], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
			return tollgate.Denyf("%sspec.hostname is %s", request.PodPath, request.Object.Spec.Hostname), nil
		}),
	Mutator: tollgate.MutatePods(
		func(request *tollgate.Request[template], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
			request.Object.Spec.Hostname = "edited"
			return tollgate.Allow(), nil
		}),
}

func workload(kind, metadata, spec string) string {
	apiVersion := "apps/v1"
	switch kind {
	case "Pod", "Service":
		apiVersion = "v1"
	case "Deployment":
		spec = `{"template": {"spec": ` + spec + `}}`
	case "Job":
		apiVersion = "batch/v1"
		spec = `{"template": {"spec": ` + spec + `}}`
	case "CronJob":
		apiVersion = "batch/v1"
		spec = `{"jobTemplate": {"spec": {"template": {"spec": ` + spec + `}}}}`
	}
	return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {%s}, "spec": %s}`, apiVersion, kind, metadata, spec)
}

const (
	first  = `{"hostname": "a", "priority": 1}`
	second = `{"hostname": "a", "priority": 2}`
)

func TestFindsThePodOfEachWorkload(t *testing.T) {
	for kind, path := range map[string]string{
		"Pod": "", "Deployment": "spec.template.", "CronJob": "spec.jobTemplate.spec.template.",
	} {
		request := tollgatetest.Request{Object: workload(kind, "", first)}
		if got := tollgatetest.Validate(t, onPods, request).Message; got != path+"spec.hostname is a" {
			t.Errorf("%s: %s", kind, got)
		}
		pointer := `"/` + strings.ReplaceAll(path, ".", "/") + `spec/hostname"`
		if got := tollgatetest.Mutate(t, onPods, request).Patch; !strings.Contains(got, pointer) {
			t.Errorf("%s: %s", kind, got)
		}
	}
}

func TestWhenAPodIsJudgedAndEdited(t *testing.T) {
	const controlled = `"ownerReferences": [{"controller": false}, {"controller": true}]`
	const mirror = `"annotations": {"kubernetes.io/config.mirror": "x"}`
	const reordered = `{"priority": 1, "hostname": "a"}`
	for _, test := range []struct {
		kind, metadata, oldSpec string
		isDenied, isEdited      bool
	}{
		{"Service", "", "", false, false},
		{"Pod", controlled, "", true, true},
		{"Pod", mirror, "", true, false},
		{"Pod", "", second, true, false},
		{"Job", "", second, true, false},
		{"Deployment", controlled, "", true, false},
		{"Deployment", "", second, true, true},
		{"Deployment", "", reordered, false, false},
	} {
		request := tollgatetest.Request{Object: workload(test.kind, test.metadata, first)}
		if test.oldSpec != "" {
			request.OldObject = workload(test.kind, test.metadata, test.oldSpec)
		}
		isDenied := !tollgatetest.Validate(t, onPods, request).Allowed
		isEdited := tollgatetest.Mutate(t, onPods, request).Patch != ""
		if isDenied != test.isDenied || isEdited != test.isEdited {
			t.Errorf("%+v: denied is %v, and edited %v", test, isDenied, isEdited)
		}
	}
}
