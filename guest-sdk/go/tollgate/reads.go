package tollgate

import (
	"fmt"
	"slices"
	"strings"
)

var containerLists = []string{"containers", "initContainers", "ephemeralContainers"}

// reads returns the policy's three lists as pointers from the root of the object.
func (p Policy) reads() ([]string, error) {
	for _, pointer := range slices.Concat(p.Reads, p.ReadsPod, p.ReadsContainers) {
		if flaw := flawOf(pointer); flaw != "" {
			return nil, fmt.Errorf("cannot read %q: %s", pointer, flaw)
		}
	}
	reads := slices.Clone(p.Reads)
	for _, template := range []shape{podShape, controllerShape, cronJobShape} {
		for _, pointer := range p.ReadsPod {
			reads = append(reads, template.pointer()+pointer)
		}
		for _, list := range containerLists {
			for _, pointer := range p.ReadsContainers {
				reads = append(reads, template.pointer()+"/spec/"+list+pointer)
			}
		}
	}
	return reads, nil
}

// flawOf says why a pointer would select nothing, so that the policy would see its field as absent.
func flawOf(pointer string) string {
	if !strings.HasPrefix(pointer, "/") || strings.HasSuffix(pointer, "/") {
		return `expected a JSON Pointer, such as "/metadata/labels"`
	}
	if strings.Count(pointer, "~") != strings.Count(pointer, "~0")+strings.Count(pointer, "~1") {
		return "in a JSON Pointer, `~` is written `~0` and `/` is written `~1`"
	}
	for key := range strings.SplitSeq(pointer[1:], "/") {
		if key == "*" || strings.Trim(key, "0123456789") == "" {
			return "leave out the index: a pointer reaches into every item of a list"
		}
	}
	return ""
}

func workloadRules(reads []string) []Rule {
	rule := func(group string, resources ...string) Rule {
		return Rule{
			APIGroups:   []string{group},
			APIVersions: []string{"v1"},
			Resources:   resources,
			Operations:  []Operation{Create, Update},
		}
	}
	core := []string{"pods", "pods/ephemeralcontainers", "replicationcontrollers"}
	if len(reads) == 0 || slices.ContainsFunc(reads, seesResize) {
		core = slices.Insert(core, 2, "pods/resize")
	}
	return []Rule{
		rule("", core...),
		rule("apps", "daemonsets", "deployments", "replicasets", "statefulsets"),
		rule("batch", "cronjobs", "jobs"),
	}
}

// seesResize reports whether an in-place resize of a Pod can change what is at this pointer.
func seesResize(pointer string) bool {
	resized := []string{
		"/spec/resources/",
		"/spec/containers/resources/", "/spec/containers/resizePolicy/",
		"/spec/initContainers/resources/", "/spec/initContainers/resizePolicy/",
	}
	return slices.ContainsFunc(resized, func(field string) bool {
		return strings.HasPrefix(field, pointer+"/") || strings.HasPrefix(pointer, field)
	})
}
