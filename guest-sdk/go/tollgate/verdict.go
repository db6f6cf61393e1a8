package tollgate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tollgate.dev/sdk/internal/host"
)

// A Verdict allows or denies a request. The zero Verdict denies.
type Verdict struct {
	Allowed bool
	// Message says why the request is denied.
	Message string
	// Code is the HTTP status of a denial. Outside 400-599 it is 403.
	Code int
	// Reason is the status reason of a denial, such as "Invalid".
	Reason string
	// Warnings are shown to the client, whether the request is allowed or denied.
	Warnings []string
	// AuditAnnotations go to the API server's audit log.
	AuditAnnotations map[string]string
}

// Allow lets the request through.
func Allow() Verdict {
	return Verdict{Allowed: true}
}

// Deny refuses the request.
func Deny(message string) Verdict {
	return Verdict{Message: message}
}

// Denyf refuses the request, with a message formatted as by fmt.Sprintf.
func Denyf(format string, arguments ...any) Verdict {
	return Deny(fmt.Sprintf(format, arguments...))
}

// FromViolations denies with every message in the list, or allows if it is empty.
func FromViolations(violations []string) Verdict {
	if len(violations) == 0 {
		return Allow()
	}
	return Deny(strings.Join(violations, "; "))
}

// WithWarning adds a warning for the client.
func (v Verdict) WithWarning(warning string) Verdict {
	v.Warnings = append(slices.Clip(v.Warnings), warning)
	return v
}

// WithCode sets the HTTP status of a denial.
func (v Verdict) WithCode(code int) Verdict {
	v.Code = code
	return v
}

// WithAuditAnnotation adds an entry to the API server's audit log.
func (v Verdict) WithAuditAnnotation(key, value string) Verdict {
	annotations := make(map[string]string, len(v.AuditAnnotations)+1)
	maps.Copy(annotations, v.AuditAnnotations)
	annotations[key] = value
	v.AuditAnnotations = annotations
	return v
}

func (v Verdict) response() host.Response {
	return host.Response{
		Allowed:          v.Allowed,
		Message:          v.Message,
		Code:             v.Code,
		Reason:           v.Reason,
		Warnings:         v.Warnings,
		AuditAnnotations: v.AuditAnnotations,
	}
}
