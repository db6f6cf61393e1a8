package main

import (
	"cmp"
	"slices"

	"tollgate.dev/sdk/tollgate"
)

type Part struct {
	Name   string `json:"name"`
	Weight int64  `json:"weight,omitempty"`
}

type Step struct {
	Run string `json:"run"`
}

type Assembly struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		Size       int64  `json:"size"`
		Deprecated string `json:"deprecated,omitempty"`
		Parts      []Part `json:"parts"`
		Steps      []Step `json:"steps"`
	} `json:"spec"`
}

func mutate(request *tollgate.Request[Assembly], settings *Settings) (tollgate.Verdict, error) {
	widget := request.Object
	if widget == nil {
		return tollgate.Allow().WithWarning("nothing to edit"), nil
	}
	if widget.Metadata.Labels == nil {
		widget.Metadata.Labels = map[string]string{}
	}
	widget.Metadata.Labels["example.com/seen"] = "true"

	spec := &widget.Spec
	spec.Size = min(spec.Size, settings.Limit)
	spec.Deprecated = ""
	spec.Steps = slices.CompactFunc(spec.Steps, func(a, b Step) bool { return a == b })
	if len(spec.Parts) == 0 {
		return tollgate.Allow(), nil
	}
	spec.Parts = slices.DeleteFunc(spec.Parts, func(part Part) bool { return part.Name == "obsolete" })
	if !slices.ContainsFunc(spec.Parts, func(part Part) bool { return part.Name == "frame" }) {
		spec.Parts = append(spec.Parts, Part{Name: "frame"})
	}
	for i := range spec.Parts {
		part := &spec.Parts[i]
		part.Weight = cmp.Or(part.Weight, 1)
		if part.Name == "old-name" {
			part.Name = "new-name"
		}
	}
	slices.SortFunc(spec.Parts, func(a, b Part) int { return cmp.Compare(a.Name, b.Name) })
	return tollgate.Allow(), nil
}
