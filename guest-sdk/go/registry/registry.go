// Package registry reads images, and has the host verify their signatures.
//
// The Policy needs `capabilities: {registries: [HOST]}`. An empty answer always means that the
// registry has no such image: a registry that fails ends the evaluation as a fault. A native test
// has no registry, so cover it with a PolicyTest.
package registry

import (
	"tollgate.dev/sdk/internal/codec"
	"tollgate.dev/sdk/internal/host"
)

// The plans are made when the module is built, and not in each request.
func init() {
	codec.PlanFor[Image]()
	codec.PlanFor[Trust]()
	codec.PlanFor[Evidence]()
}

// An Image is what a registry holds under a name.
type Image struct {
	Digest string `json:"digest"`
	// Manifest is the manifest or the index.
	Manifest map[string]any `json:"manifest"`
	// Config is the image's configuration. Only [Config] sets it.
	Config map[string]any `json:"config"`
}

// Digests returns the digest that each name stands for, or "". They are asked for side by side.
func Digests(images ...string) ([]string, error) {
	return host.Digests(images)
}

// Manifest returns the manifest, or the index of a multi-platform image, or nil.
func Manifest(image string) (*Image, error) {
	return read[Image](host.Manifest(image))
}

// Config returns the manifest with its configuration, or nil. Of an index, they are those of the
// image for the platform, such as "linux/amd64".
func Config(image, platform string) (*Image, error) {
	return read[Image](host.Config(image, platform))
}

// Verify returns what verifies for each check, or nil. Up to 256 run side by side.
func Verify(checks ...Check) ([]*Evidence, error) {
	questions := make([]host.Check, len(checks))
	for i, check := range checks {
		trust, err := codec.Marshal(check.Trust)
		if err != nil {
			return nil, err
		}
		questions[i] = host.Check{
			Image:               check.Image,
			SignatureRepository: check.SignatureRepository,
			Trust:               trust,
			Fresh:               check.Fresh,
		}
	}
	answers, err := host.Verify(questions)
	if err != nil {
		return nil, err
	}
	evidence := make([]*Evidence, len(answers))
	for i, answer := range answers {
		if evidence[i], err = read[Evidence](answer, nil); err != nil {
			return nil, err
		}
	}
	return evidence, nil
}

func read[T any](answer string, err error) (*T, error) {
	if err != nil || answer == "" {
		return nil, err
	}
	return codec.Decode[T](answer)
}
