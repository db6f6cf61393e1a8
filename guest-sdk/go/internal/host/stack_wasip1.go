package host

import (
	"fmt"
	"runtime"
	"strings"
	"time"
)

const (
	maxFrames   = 64
	sampleEvery = 2 * time.Millisecond
	sdkPrefix   = "tollgate.dev/sdk/"
)

//go:wasmimport tollgate:policy/stack@1.0.0 crash
func crash(message, messageLength, frames, count uint32)

//go:wasmimport tollgate:policy/stack@1.0.0 is-sample-due
func isSampleDue() bool

//go:wasmimport tollgate:policy/stack@1.0.0 sample
func sample(frames, count uint32)

// reportPanic is deferred by each export. It ends the evaluation as a fault, with Go's own stack.
func reportPanic() {
	value := recover()
	if value == nil {
		return
	}
	callers := make([]uintptr, 2*maxFrames)
	frames, count := lowerFrames(callers[:runtime.Callers(0, callers)])
	message, length := lowerString(fmt.Sprint("panic: ", value))
	crash(message, length, frames, count)
	// crash does not return. If it did, the export must not go on to give a result.
	panic(value)
}

// watchForTimeout gives the host Go's own stack as time runs out. The host mostly reads it from
// WebAssembly's, but that loses its outer frames whenever goroutines switch, as for a collection
// or a sleep. Those are just the moments at which a timer can fire.
func watchForTimeout() {
	var timer *time.Timer
	timer = time.AfterFunc(sampleEvery, func() {
		if isSampleDue() {
			sampleRequest()
		}
		timer.Reset(sampleEvery)
	})
}

// sampleRequest reports the stack of the goroutine that runs the export, which is the oldest.
func sampleRequest() {
	records := make([]runtime.StackRecord, runtime.NumGoroutine()+8)
	// The first record is this goroutine's own.
	if count, ok := runtime.GoroutineProfile(records); ok && count > 1 {
		sample(lowerFrames(records[1].Stack()))
	}
}

// lowerFrames leaves out the frames of the runtime and the SDK.
func lowerFrames(callers []uintptr) (at, count uint32) {
	var words []uint32
	frames := runtime.CallersFrames(callers)
	for more := len(callers) > 0; more && count < maxFrames; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if isOwn(frame.Function) {
			function, functionLength := lowerString(frame.Function)
			file, fileLength := lowerString(frame.File)
			words = append(words, function, functionLength, file, fileLength, uint32(frame.Line))
			count++
		}
	}
	return lowerWords(words), count
}

func isOwn(function string) bool {
	// The wrapper of an export has the export's name.
	for _, prefix := range []string{"runtime.", sdkPrefix, "tollgate:policy/"} {
		if strings.HasPrefix(function, prefix) {
			return false
		}
	}
	return function != ""
}
