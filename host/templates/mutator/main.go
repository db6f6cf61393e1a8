package main

import "tollgate.dev/sdk/tollgate"

// Settings come from spec.settings in policy.yaml.
type Settings struct {
	Owner string `json:"owner"`
}

// Default sets what the settings leave out.
func (s *Settings) Default() {
	s.Owner = "platform"
}

// Pod names only the fields that the policy needs. The others stay as they are.
type Pod struct {
	Metadata struct {
		Labels map[string]string `json:"labels"`
	} `json:"metadata"`
}

// mutate edits the object, and the SDK works out the patch. A second pass must change nothing.
func mutate(request *tollgate.Request[Pod], settings *Settings) (tollgate.Verdict, error) {
	// A DELETE has no object.
	if request.Object == nil {
		return tollgate.Allow(), nil
	}
	metadata := &request.Object.Metadata
	if metadata.Labels == nil {
		metadata.Labels = map[string]string{}
	}
	if _, ok := metadata.Labels["owner"]; !ok {
		metadata.Labels["owner"] = settings.Owner
	}
	return tollgate.Allow(), nil
}

var policy = tollgate.Policy{
	Mutator: tollgate.Mutate(mutate),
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
