// Package host is the SDK's side of the contract in wit/: the functions that the module exports,
// and those that it imports. In a native test it stands in for the host.
package host

import (
	"sync/atomic"

	"tollgate.dev/sdk/internal/codec"
)

// A Request holds the JSON of an AdmissionRequest's parts. An absent object is empty.
type Request struct {
	Envelope  string
	Object    string
	OldObject string
}

// A Response is a verdict, and a mutator's patch.
type Response struct {
	Allowed          bool
	Message          string
	Code             int
	Reason           string
	Warnings         []string
	AuditAnnotations map[string]string
	Patch            string
}

// An Admit function validates or mutates, with the settings that Configure returned.
type Admit func(request Request, settings any) (Response, error)

// A Convert function returns "" for an object that it does not convert.
type Convert func(object, apiVersion string, settings any) (string, error)

// A Module is a policy as the host calls it. The functions of phases that it lacks are nil.
type Module struct {
	// Metadata is the content of the section tollgate.metadata.
	Metadata  map[string]any
	Configure func(settings string) (any, error)
	Validate  Admit
	Mutate    Admit
	Convert   Convert
}

// A Check is one image for the registry to verify.
type Check struct {
	Image               string
	SignatureRepository string
	Trust               string
	Fresh               bool
}

// BeforeRequest holds the functions to call at the start of each request.
var BeforeRequest []func()

// Cluster holds the objects that look-ups find in a native test.
var Cluster atomic.Pointer[[]codec.Node]

// A Call is the `call` of the WIT's `http` interface. An empty CABundle or TimeoutMs is absent.
type Call struct {
	IsPost    bool
	URL       string
	Headers   [][2]string
	Body      []byte
	CABundle  string
	TimeoutMs uint32
}

// A Reply is that interface's `response`.
type Reply struct {
	Status  int
	Headers [][2]string
	Body    string
}
