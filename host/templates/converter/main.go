package main

import "tollgate.dev/sdk/tollgate"

// convert moves spec.size in v1alpha1 to spec.replicas in v1, and back.
func convert(object map[string]any, apiVersion string, _ *tollgate.NoSettings) (map[string]any, error) {
	var from, to string
	switch {
	case object["kind"] == "Widget" && apiVersion == "example.com/v1":
		from, to = "size", "replicas"
	case object["kind"] == "Widget" && apiVersion == "example.com/v1alpha1":
		from, to = "replicas", "size"
	default:
		// Not ours: the next converter on the path is asked.
		return nil, nil
	}
	spec, _ := object["spec"].(map[string]any)
	if value, ok := spec[from]; ok {
		spec[to] = value
		delete(spec, from)
	}
	object["apiVersion"] = apiVersion
	return object, nil
}

func main() {
	tollgate.Run(tollgate.Policy{Converter: tollgate.Convert(convert)})
}
