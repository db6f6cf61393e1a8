// Package tollgate is the SDK for Tollgate policies in Go.
//
// A policy is a program whose main function calls [Run]:
//
//	var policy = tollgate.Policy{Validator: tollgate.Validate(validate)}
//
//	func main() { tollgate.Run(policy) }
//
//	func validate(request *tollgate.Request[corev1.Pod], settings *Settings) (tollgate.Verdict, error)
//
// `tollgate build` runs every init function and main once, and saves the program's memory. Each
// request gets a fresh copy of that. So work done there costs a request nothing, and nothing that a
// request changes outlives it.
//
// A function that returns a [Verdict] has decided. One that returns an error or panics has broken,
// and the Policy's failurePolicy applies.
package tollgate

import (
	"errors"
	"fmt"

	"tollgate.dev/sdk/internal/host"
)

// A Policy is what a module does, and what it says of itself.
//
// It needs a Validator, a Mutator or a Converter. With several, each Policy document picks one by
// its phase, and they share the rules and the type of the settings.
type Policy struct {
	Validator *Validator
	Mutator   *Mutator
	Converter *Converter

	// Rules are the default for a Policy document that has none.
	Rules []Rule
	// Workloads adds rules for CREATE and UPDATE of pods, and of all that has a pod template.
	Workloads bool

	// Reads lists all that the policy reads or edits of the object, so that the host can leave out
	// the rest. Each is a JSON Pointer without list indices, and covers everything below it.
	// A field that the lists omit reads as absent.
	Reads []string
	// ReadsPod is Reads, from the pod template of any workload.
	ReadsPod []string
	// ReadsContainers is Reads, from any container.
	ReadsContainers []string

	// Version and Description are for people. `tollgate inspect` shows them.
	Version     string
	Description string
}

// A Rule names requests, as in a webhook configuration.
type Rule struct {
	APIGroups   []string    `json:"apiGroups"`
	APIVersions []string    `json:"apiVersions"`
	Resources   []string    `json:"resources"`
	Operations  []Operation `json:"operations"`
	// Scope is "Namespaced", "Cluster", or empty for both.
	Scope string `json:"scope,omitempty"`
}

// Run makes this the module's policy. Call it once, at the end of main.
func Run(policy Policy) {
	host.Serve(policy.Module())
}

// BeforeRequest has a function called at the start of each request. Use it to seed a generator of
// your own: one that was seeded in init or main would give every request the same numbers.
func BeforeRequest(function func()) {
	host.BeforeRequest = append(host.BeforeRequest, function)
}

// Module checks the policy, and returns it as the host calls it. It is for package tollgatetest.
func (p Policy) Module() (*host.Module, error) {
	module := &host.Module{}
	var types []*settingsType
	if p.Validator != nil {
		module.Validate = p.Validator.admit
		types = append(types, p.Validator.settings)
	}
	if p.Mutator != nil {
		module.Mutate = p.Mutator.admit
		types = append(types, p.Mutator.settings)
	}
	if p.Converter != nil {
		module.Convert = p.Converter.convert
		types = append(types, p.Converter.settings)
	}
	if len(types) == 0 {
		return nil, errors.New("the tollgate.Policy has no Validator, Mutator or Converter")
	}
	settings, err := sharedSettings(types)
	if err != nil {
		return nil, err
	}
	module.Configure = settings.read
	if module.Metadata, err = p.metadata(settings); err != nil {
		return nil, err
	}
	return module, nil
}

func (p Policy) metadata(settings *settingsType) (map[string]any, error) {
	metadata := map[string]any{"metadataVersion": 1, "settingsSchema": settings.plan.Schema()}
	if p.Version != "" {
		metadata["version"] = p.Version
	}
	if p.Description != "" {
		metadata["description"] = p.Description
	}
	reads, err := p.reads()
	if err != nil {
		return nil, err
	}
	if len(reads) > 0 {
		metadata["reads"] = reads
	}
	var rules []Rule
	if p.Workloads {
		rules = workloadRules(reads)
	}
	for i, rule := range p.Rules {
		if min(len(rule.APIGroups), len(rule.APIVersions), len(rule.Resources), len(rule.Operations)) == 0 {
			return nil, fmt.Errorf(
				`Rules[%d] needs APIGroups, APIVersions, Resources and Operations; the core group is ""`, i)
		}
		rules = append(rules, rule)
	}
	if len(rules) > 0 {
		metadata["rules"] = rules
	}
	return metadata, nil
}
