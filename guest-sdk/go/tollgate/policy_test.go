package tollgate_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tollgate.dev/sdk/lookup"
	"tollgate.dev/sdk/tollgate"
	"tollgate.dev/sdk/tollgatetest"
)

type settings struct {
	Limit int      `json:"limit"`
	Teams []string `json:"teams"`
}

func (s *settings) Default() {
	s.Limit = 3
	s.Teams = []string{"shop", "bank"}
}

func (s *settings) Validate() error {
	if s.Limit < 0 {
		return errors.New("limit is negative")
	}
	return nil
}

var showSettings = tollgate.Validate(func(_ *tollgate.Request[widget], s *settings) (tollgate.Verdict, error) {
	return tollgate.Denyf("%v", *s), nil
})

func TestSettingsAreDefaultedReadAndChecked(t *testing.T) {
	for text, want := range map[string]string{
		`{}`:                           "{3 [shop bank]}",
		`{"limit": 0, "teams": ["a"]}`: "{0 [a]}",
		`{"limit": -1}`:                "refused: limit is negative",
		`{"Limit": 1}`:                 "refused: Limit: unknown field; expected one of limit, teams",
		`{"teams": ["a", 1]}`:          "refused: teams[1]: expected a string",
	} {
		request := withSpec(`{}`)
		request.Settings = text
		result, err := tollgatetest.TryValidate(tollgate.Policy{Validator: showSettings}, request)
		if got := fmt.Sprint(result.Message, err); !strings.Contains(got, want) {
			t.Errorf("%s gave %s; want %s", text, got, want)
		}
	}
}

func TestAPolicyThatCannotWorkIsRefused(t *testing.T) {
	other := tollgate.Mutate(func(*tollgate.Request[widget], *item) (tollgate.Verdict, error) {
		return tollgate.Allow(), nil
	})
	for want, policy := range map[string]tollgate.Policy{
		"no Validator":        {},
		"the same settings":   {Validator: showSettings, Mutator: other},
		"Rules[0] needs":      {Validator: showSettings, Rules: []tollgate.Rule{{Resources: []string{"pods"}}}},
		"a JSON Pointer, suc": {Validator: showSettings, Reads: []string{"spec"}},
		"is written `~0`":     {Validator: showSettings, ReadsPod: []string{"/a~b"}},
		"leave out the index": {Validator: showSettings, ReadsContainers: []string{"/env/0/name"}},
	} {
		if _, err := policy.Module(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

func TestMetadataFollowsFromThePolicy(t *testing.T) {
	for read, seesResize := range map[string]bool{"/name": false, "/resources/limits": true} {
		policy := tollgate.Policy{Validator: showSettings, Workloads: true, ReadsContainers: []string{read}}
		module, err := policy.Module()
		if err != nil {
			t.Fatal(err)
		}
		reads := module.Metadata["reads"].([]string)
		if len(reads) != 9 || !slices.Contains(reads, "/spec/jobTemplate/spec/template/spec/initContainers"+read) {
			t.Errorf("it reads %v", reads)
		}
		resources := module.Metadata["rules"].([]tollgate.Rule)[0].Resources
		if slices.Contains(resources, "pods/resize") != seesResize {
			t.Errorf("reading %s, it judges %v", read, resources)
		}
		schema, _ := json.Marshal(module.Metadata["settingsSchema"])
		const want = `{"additionalProperties":false,"properties":{"limit":{"type":"integer"},` +
			`"teams":{"items":{"type":"string"},"type":"array"}},"type":"object"}`
		if string(schema) != want {
			t.Errorf("the schema is %s", schema)
		}
	}
}

func TestLookUpsFindTheTestsCluster(t *testing.T) {
	widgets := lookup.For[widget]("example.com/v1", "Widget")
	validate := func(*tollgate.Request[widget], *tollgate.NoSettings) (tollgate.Verdict, error) {
		one, _ := widgets.Get("shop", "a")
		none, _ := widgets.Get("", "a")
		inShop, _ := widgets.List("shop")
		found, err := widgets.Find("/spec/items/value", "7")
		return tollgate.Denyf("%d %v %d %d %d",
			one.Spec.Count, none, len(inShop), found[0].Spec.Count, found[1].Spec.Count), err
	}
	request := withSpec(`{}`)
	for i, namespace := range []string{"shop", "bank"} {
		request.Cluster = append(request.Cluster, fmt.Sprintf(`{"apiVersion": "example.com/v1", "kind": "Widget",
			"metadata": {"name": "a", "namespace": %q}, "spec": {"count": %d, "items": [{"value": 7}]}}`, namespace, i))
	}
	result := tollgatetest.Validate(t, tollgate.Policy{Validator: tollgate.Validate(validate)}, request)
	if result.Message != "0 <nil> 1 1 0" {
		t.Error(result.Message)
	}
}
