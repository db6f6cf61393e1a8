package tollgate_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tollgate.dev/sdk/tollgate"
	"tollgate.dev/sdk/tollgatetest"
)

type item struct {
	Name  string `json:"name"`
	Value int    `json:"value,omitempty"`
}

type widget struct {
	Spec struct {
		Count   int               `json:"count"`
		Items   []item            `json:"items,omitempty"`
		Labels  map[string]string `json:"labels,omitempty"`
		Options struct {
			Debug bool `json:"debug,omitempty"`
		} `json:"options,omitzero"`
		Extra *item `json:"extra"`
	} `json:"spec"`
}

func editing[T any](edit func(*T)) tollgate.Policy {
	mutate := func(request *tollgate.Request[T], _ *tollgate.NoSettings) (tollgate.Verdict, error) {
		edit(request.Object)
		return tollgate.Allow(), nil
	}
	return tollgate.Policy{Mutator: tollgate.Mutate(mutate)}
}

func withSpec(spec string) tollgatetest.Request {
	return tollgatetest.Request{Object: `{"apiVersion": "example.com/v1", "kind": "Widget", "spec": ` + spec + `}`}
}

func TestThePatchHoldsOnlyWhatChanged(t *testing.T) {
	for _, test := range []struct {
		name, spec, want string
		edit             func(*widget)
	}{
		{"nothing", `{"unknown": 1}`, ``, func(*widget) {}},
		{"below a null", `null`, `[{"op":"add","path":"/spec","value":{"labels":{"a/b~":"c"}}}]`,
			func(w *widget) { w.Spec.Labels = map[string]string{"a/b~": "c"} }},
		{"an escaped key", `{"labels": {}}`, `[{"op":"add","path":"/spec/labels/a~1b~0","value":"c"}]`,
			func(w *widget) { w.Spec.Labels["a/b~"] = "c" }},
		{"a map that stays empty", `null`, ``, func(w *widget) { w.Spec.Labels = map[string]string{} }},
		{"the last key of a map", `{"labels": {"a": "b"}}`, `[{"op":"remove","path":"/spec/labels/a"}]`,
			func(w *widget) { delete(w.Spec.Labels, "a") }},
		{"a zero value", `{"count": 1}`, `[{"op":"replace","path":"/spec/count","value":0}]`,
			func(w *widget) { w.Spec.Count = 0 }},
		{"a nil pointer", `{"extra": {"unknown": 1}}`, `[{"op":"remove","path":"/spec/extra"}]`,
			func(w *widget) { w.Spec.Extra = nil }},
		{"the last known field of a struct", `{"options": {"debug": true, "unknown": 1}}`,
			`[{"op":"remove","path":"/spec/options/debug"}]`,
			func(w *widget) { w.Spec.Options.Debug = false }},
		{"a new first item", `{"items": [{"name": "b", "unknown": 1}]}`,
			`[{"op":"add","path":"/spec/items/0","value":{"name":"a"}}]`,
			func(w *widget) { w.Spec.Items = slices.Insert(w.Spec.Items, 0, item{Name: "a"}) }},
	} {
		if got := tollgatetest.Mutate(t, editing(test.edit), withSpec(test.spec)).Patch; got != test.want {
			t.Errorf("%s: got %s; want %s", test.name, got, test.want)
		}
	}
}

func TestAnUnstructuredEditLeavesOtherNumbersAlone(t *testing.T) {
	policy := editing(func(object *map[string]any) { (*object)["spec"].(map[string]any)["a"] = 1 })
	result := tollgatetest.Mutate(t, policy, withSpec(`{"big": 18446744073709551615, "none": null}`))
	if !strings.Contains(result.JSON, `{"a":1,"big":18446744073709551615,"none":null}`) {
		t.Error(result.JSON)
	}
}

func TestAnEditThatCouldMisplaceAFieldIsAnError(t *testing.T) {
	policy := editing(func(w *widget) { w.Spec.Items = w.Spec.Items[1:] })
	_, err := tollgatetest.TryMutate(policy, withSpec(`{"items": [{"unknown": 1}, {"unknown": 2}]}`))
	if err == nil || !strings.Contains(err.Error(), "cannot tell which item of /spec/items") {
		t.Errorf("got %v", err)
	}
}

// The oracle makes the same edit of a type that has every field.
func TestRandomListEditsKeepEachItemsUnknownFields(t *testing.T) {
	type wholeItem struct {
		item
		Unknown string `json:"unknown,omitempty"`
	}
	type whole struct {
		Spec struct {
			Items []wholeItem `json:"items"`
		} `json:"spec"`
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		sent := make([]wholeItem, 1+random.IntN(8))
		for i := range sent {
			sent[i] = wholeItem{item{fmt.Sprint("old", i), 1 + i}, fmt.Sprint("unknown", i)}
		}
		want := slices.Clone(sent)
		for step := range random.IntN(6) {
			at := random.IntN(len(want))
			switch action := random.IntN(4); {
			case action == 0:
				want = slices.Insert(want, at, wholeItem{item: item{fmt.Sprint("new", step), 100 + step}})
			case action == 1 && len(want) > 1:
				want = slices.Delete(want, at, at+1)
			case action == 2:
				want[at].Value += 1000
			default:
				random.Shuffle(len(want), reflect.Swapper(want))
			}
		}
		policy := editing(func(w *widget) {
			w.Spec.Items = nil
			for _, each := range want {
				w.Spec.Items = append(w.Spec.Items, each.item)
			}
		})
		items, _ := json.Marshal(sent)
		result := tollgatetest.Mutate(t, policy, withSpec(`{"items": `+string(items)+`}`))
		if got := tollgatetest.Decode[whole](t, result).Spec.Items; !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v; want %v; by %s", seed, got, want, result.Patch)
		}
	}
}
