package host

import (
	"errors"
	"unsafe"
)

// The linker drops the imports that a policy never calls, so it needs no grant for those.

// An answer receives what an import returns.
type answer [3]uint32

func (a *answer) pointer() unsafe.Pointer { return unsafe.Pointer(a) }

func (a *answer) option() string { return liftOption(a[0], a[1], a[2]) }

//go:wasmimport tollgate:policy/log@1.0.0 log
func log(level, message, messageLength uint32)

// Log writes to the server's log. The levels count from 0 for debug to 3 for error.
func Log(level int, message string) {
	defer release()
	text, length := lowerString(message)
	log(uint32(level), text, length)
}

//go:wasmimport tollgate:policy/status@1.0.0 set-reason
func setReason(reason, length uint32)

//go:wasmimport tollgate:policy/lookup@1.0.0 get
func get(apiVersion, kind string, hasNamespace uint32, namespace, name string, out unsafe.Pointer)

// Get returns an object's JSON, or "" if there is no such object.
func Get(apiVersion, kind, namespace, name string) string {
	defer release()
	var out answer
	get(apiVersion, kind, lowerBool(namespace != ""), namespace, name, out.pointer())
	return out.option()
}

//go:wasmimport tollgate:policy/lookup@1.0.0 list
func list(apiVersion, kind string, hasNamespace uint32, namespace string, out unsafe.Pointer)

// List returns the objects in one namespace, or for "" in all.
func List(apiVersion, kind, namespace string) []string {
	defer release()
	var out answer
	list(apiVersion, kind, lowerBool(namespace != ""), namespace, out.pointer())
	return liftStrings(out[0], out[1])
}

//go:wasmimport tollgate:policy/index@1.0.0 find
func find(apiVersion, kind, pointer, value string, out unsafe.Pointer)

// Find returns the objects that have value at pointer.
func Find(apiVersion, kind, pointer, value string) []string {
	defer release()
	var out answer
	find(apiVersion, kind, pointer, value, out.pointer())
	return liftStrings(out[0], out[1])
}

//go:wasmimport tollgate:policy/kinds@1.0.0 minor-version
func minorVersion(out unsafe.Pointer)

// MinorVersion returns the N of Kubernetes 1.N, if it is known.
func MinorVersion() (int, bool) {
	var out answer
	minorVersion(out.pointer())
	return int(out[1]), out[0]&0xff != 0
}

//go:wasmimport tollgate:policy/authorizer@1.0.0 check
func check(spec string, out unsafe.Pointer)

// Authorize takes the spec of a SubjectAccessReview, and returns its status.
func Authorize(spec string) (string, error) {
	defer release()
	var out answer
	check(spec, out.pointer())
	return liftString(out[0], out[1]), nil
}

//go:wasmimport tollgate:policy/registry@1.0.0 digests
func digests(images, count uint32, out unsafe.Pointer)

// Digests returns each image's digest, or "" where there is no such image.
func Digests(images []string) ([]string, error) {
	defer release()
	var out answer
	at, count := lowerStrings(images)
	digests(at, count, out.pointer())
	return liftOptions(out[0], out[1]), nil
}

//go:wasmimport tollgate:policy/registry@1.0.0 manifest
func manifest(image string, out unsafe.Pointer)

// Manifest returns "" if there is no such image.
func Manifest(image string) (string, error) {
	defer release()
	var out answer
	manifest(image, out.pointer())
	return out.option(), nil
}

//go:wasmimport tollgate:policy/registry@1.0.0 config
func config(image, platform string, out unsafe.Pointer)

// Config returns "" if there is no such image.
func Config(image, platform string) (string, error) {
	defer release()
	var out answer
	config(image, platform, out.pointer())
	return out.option(), nil
}

//go:wasmimport tollgate:policy/registry@1.0.0 verify
func verify(checks, count uint32, out unsafe.Pointer)

// Verify returns the evidence for each check, or "" where there is no such image.
func Verify(checks []Check) ([]string, error) {
	defer release()
	const wordsEach = 8
	words := make([]uint32, wordsEach*len(checks))
	for i, check := range checks {
		record := words[wordsEach*i:]
		record[0], record[1] = lowerString(check.Image)
		record[2], record[3], record[4] = lowerOption(check.SignatureRepository)
		record[5], record[6] = lowerString(check.Trust)
		record[7] = lowerBool(check.Fresh)
	}
	var out answer
	verify(lowerWords(words), uint32(len(checks)), out.pointer())
	return liftOptions(out[0], out[1]), nil
}

//go:wasmimport tollgate:policy/http@1.0.0 send
func send(method, url, urlLength, headers, headerCount, body, bodyLength,
	hasCA, ca, caLength, hasTimeout, timeout uint32, out unsafe.Pointer)

// Send fails if the service gives no response.
func Send(call Call) (Reply, error) {
	defer release()
	var texts []string
	for _, header := range call.Headers {
		texts = append(texts, header[:]...)
	}
	// A list of pairs of strings is laid out as a list of twice as many strings.
	headers, _ := lowerStrings(texts)
	url, urlLength := lowerString(call.URL)
	body := hold(unsafe.Pointer(unsafe.SliceData(call.Body)))
	hasCA, ca, caLength := lowerOption(call.CABundle)
	var out [6]uint32
	send(lowerBool(call.IsPost), url, urlLength, headers, uint32(len(call.Headers)),
		body, uint32(len(call.Body)), hasCA, ca, caLength,
		lowerBool(call.TimeoutMs != 0), call.TimeoutMs, unsafe.Pointer(&out))
	if out[0]&0xff != 0 {
		return Reply{}, errors.New(liftString(out[1], out[2]))
	}
	reply := Reply{Status: int(out[1] & 0xffff), Body: liftString(out[4], out[5])}
	texts = liftStrings(out[2], 2*out[3])
	for i := 0; i < len(texts); i += 2 {
		reply.Headers = append(reply.Headers, [2]string{texts[i], texts[i+1]})
	}
	return reply, nil
}
