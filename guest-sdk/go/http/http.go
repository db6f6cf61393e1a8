// Package http calls a service.
//
// The Policy needs `capabilities: {urls: [URL]}`, and any other URL ends the evaluation as a fault.
// Dry runs and audits call too, so a call must change nothing. A native test has no network, so
// cover it with an HttpFixture in a PolicyTest.
package http

import (
	"math"
	"time"

	"tollgate.dev/sdk/internal/host"
)

// Options are the optional parts of a call.
type Options struct {
	// Headers are pairs of a name and a value. Tollgate adds no credentials and no Content-Type.
	Headers [][2]string
	// CABundle holds PEM certificates to trust in place of the system's.
	CABundle string
	// Timeout is 10 s if it is zero, and at most 25 s.
	Timeout time.Duration
}

// A Response is what a service answered, with any status. A redirect is not followed.
type Response struct {
	Status int
	// Headers have their names in lower case.
	Headers [][2]string
	Body    []byte
}

// Get fails if no response comes. The error is safe to put in a denial.
func Get(url string, options Options) (*Response, error) {
	return send(host.Call{URL: url}, options)
}

// Post is like Get, with a body of up to 4 MiB.
func Post(url string, body []byte, options Options) (*Response, error) {
	return send(host.Call{IsPost: true, URL: url, Body: body}, options)
}

func send(call host.Call, options Options) (*Response, error) {
	call.Headers = options.Headers
	call.CABundle = options.CABundle
	call.TimeoutMs = uint32(min(max(options.Timeout.Milliseconds(), 0), math.MaxUint32))
	reply, err := host.Send(call)
	if err != nil {
		return nil, err
	}
	return &Response{Status: reply.Status, Headers: reply.Headers, Body: []byte(reply.Body)}, nil
}
