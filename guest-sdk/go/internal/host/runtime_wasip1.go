package host

import (
	"errors"
	"runtime"
	_ "unsafe" // for go:linkname
)

// Every request starts from one snapshot of the running program. This file readies the runtime for
// that snapshot, and renews its randomness afterwards.

// stackBytes spares most requests the copying of a stack that grows.
const stackBytes = 48 << 10

func prepareRuntime() error {
	if !globalRand.isSeeded || globalRand.seed != [32]byte{} {
		return errors.New("the SDK cannot reseed the runtime of " + runtime.Version() +
			"; upgrade Tollgate and its SDK, or build with GOTOOLCHAIN=go1.26.0")
	}
	growStack(0)
	inbox = make([]byte, inboxBytes)
	release()
	// If the heap were near the collector's trigger, every request would pay for a collection.
	runtime.GC()
	fillAllocatorCaches()
	// Its timer must not fire before the snapshot, so nothing that waits may follow.
	watchForTimeout()
	return nil
}

//go:noinline
func growStack(at int) byte {
	var frame [stackBytes]byte
	frame[at]++
	return frame[stackBytes-1-at]
}

var sink any

// fillAllocatorCaches gives the allocator a span of each small size, with and without pointers.
// Fetching one costs more than a hundred allocations from it.
func fillAllocatorCaches() {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	for _, class := range stats.BySize {
		if size := int(class.Size); size > 0 && size <= 2048 {
			sink = make([]byte, size)
			sink = make([]*byte, size/8)
		}
	}
	sink = nil
}

func beginRequest() {
	reseed()
	for _, function := range BeforeRequest {
		function()
	}
}

// globalRand has the layout of the runtime's own variable, which prepareRuntime checks.
//
//go:linkname globalRand runtime.globalRand
var globalRand struct {
	lock     uintptr
	seed     [32]byte
	buffer   [36]uint64
	counters [3]uint32
	_        uint32
	isSeeded bool
}

//go:linkname randinit runtime.randinit
func randinit()

//go:linkname mrandinit runtime.mrandinit
func mrandinit(thread uintptr)

//go:linkname getm runtime.getm
func getm() uintptr

// reseed repeats what the runtime does as it starts. Its generator is behind math/rand, the seeds
// and order of maps, hash/maphash and select. crypto/rand asks the host each time.
func reseed() {
	procPin()
	globalRand.isSeeded = false
	randinit()
	mrandinit(getm())
	procUnpin()
}
