package main

import (
	"reflect"
	"testing"
)

func widget(apiVersion, field string) map[string]any {
	return map[string]any{"apiVersion": apiVersion, "kind": "Widget", "spec": map[string]any{field: int64(3)}}
}

func TestMovesSizeToReplicas(t *testing.T) {
	got, err := convert(widget("example.com/v1alpha1", "size"), "example.com/v1", nil)
	if want := widget("example.com/v1", "replicas"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}
