package main

import "tollgate.dev/sdk/tollgate"

// Settings come from spec.settings in policy.yaml.
type Settings struct {
	Label string `json:"label"`
}

// Default sets what the settings leave out.
func (s *Settings) Default() {
	s.Label = "owner"
}

// Pod names only the fields that the policy needs. corev1.Pod would do as well.
type Pod struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
}

func validate(request *tollgate.Request[Pod], settings *Settings) (tollgate.Verdict, error) {
	// A DELETE has no object.
	if request.Object == nil {
		return tollgate.Allow(), nil
	}
	if _, ok := request.Object.Metadata.Labels[settings.Label]; !ok {
		return tollgate.Denyf("the label %q is missing", settings.Label), nil
	}
	return tollgate.Allow(), nil
}

var policy = tollgate.Policy{
	Validator: tollgate.Validate(validate),
	Rules: []tollgate.Rule{{
		APIGroups:   []string{""},
		APIVersions: []string{"v1"},
		Resources:   []string{"pods"},
		Operations:  []tollgate.Operation{tollgate.Create},
	}},
}

func main() {
	tollgate.Run(policy)
}
