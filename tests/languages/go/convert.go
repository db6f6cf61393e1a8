package main

import "tollgate.dev/sdk/tollgate"

func convert(object map[string]any, apiVersion string, _ *tollgate.NoSettings) (map[string]any, error) {
	if object["kind"] != "Widget" || apiVersion != "example.com/v2" {
		return nil, nil
	}
	spec := object["spec"].(map[string]any)
	spec["replicas"] = spec["size"].(int64) + 1
	delete(spec, "size")
	object["apiVersion"] = apiVersion
	return object, nil
}
