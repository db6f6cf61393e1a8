package registry

// A Check is one image to verify.
type Check struct {
	// Image may have a tag and a digest, and then only the digest counts.
	Image string
	Trust Trust
	// SignatureRepository is where the signatures are kept, if not beside the image.
	SignatureRepository string
	// Fresh refuses an answer that was cached more than a few seconds ago. Ask again with it before
	// a denial, since the image may have been signed meanwhile.
	Fresh bool
}

// Trust is what signatures are checked against.
type Trust struct {
	// Keys are up to 64 public keys, in PEM.
	Keys []string `json:"keys,omitempty"`
	// Keyless accepts certificates. It is then a fault to have no trusted root.
	Keyless bool `json:"keyless,omitempty"`
	// Logged counts a key's signature only if a transparency log of the trusted root has it.
	Logged bool `json:"logged,omitempty"`
	// TrustedRoot is the text of a trusted_root.json, in place of the server's --trusted-root.
	TrustedRoot string `json:"trustedRoot,omitempty"`
	// PredicateTypes name the attestations to fetch.
	PredicateTypes []string `json:"predicateTypes,omitempty"`
}

// Evidence is what the host verified about an image.
type Evidence struct {
	// Digest is what all of this is about. Pin the image to it, since a tag can move.
	Digest string `json:"digest"`
	// CheckedAt is when the registry was read, in RFC 3339.
	CheckedAt string `json:"checkedAt"`
	// Signatures are those that verify. Anyone can get a certificate, so check each one's signer.
	Signatures   []Statement `json:"signatures"`
	Attestations []Statement `json:"attestations"`
	// Refused says why each of the others does not count.
	Refused []string `json:"refused"`
	// Unverifiable is set if one of those is from a log or an authority that the trusted root does
	// not know. It may be a good one, so fail with this text rather than call the image unsigned.
	Unverifiable string `json:"unverifiable"`
}

// A Statement is a signature or an attestation. It has a key, an identity or both.
type Statement struct {
	// Key is the index of the first of Trust.Keys that verifies it.
	Key *int `json:"key"`
	// Identity is whom its certificate names, if the trusted root vouches for that.
	Identity *Identity `json:"identity"`
	// Annotations were signed with it, as by `cosign sign -a`.
	Annotations map[string]string `json:"annotations"`
	// PredicateType is empty for a signature.
	PredicateType string `json:"predicateType"`
	// Predicate is an attestation's, in JSON.
	Predicate string `json:"predicate"`
}

// An Identity is the holder of a certificate.
type Identity struct {
	Issuer string `json:"issuer"`
	// Subject is an e-mail address or a URI.
	Subject string `json:"subject"`
	// Extensions are what the certificate says of the build, such as sourceRepositoryURI.
	Extensions map[string]string `json:"extensions"`
}
