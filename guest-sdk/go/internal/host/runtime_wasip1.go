package host

import (
	"errors"
	"runtime"
	"runtime/debug"
	_ "unsafe" // for go:linkname
)

// Every request starts from one snapshot of the running program. This file readies the runtime for
// that snapshot, and renews its randomness afterwards.

const (
	// stackBytes spares most requests the copying of a stack that grows.
	stackBytes = 48 << 10
	// heapRoomBytes is what a request can allocate before the first collection.
	heapRoomBytes = 4 << 20
)

func prepareRuntime() error {
	if !globalRand.isSeeded || globalRand.seed != [32]byte{} {
		return errors.New("the SDK cannot reseed the runtime of " + runtime.Version() +
			"; upgrade Tollgate and its SDK, or build with GOTOOLCHAIN=go1.26.0")
	}
	// A collection that is under way would go on in every request. Turning it off waits for it.
	debug.SetGCPercent(-1)
	growStack(0)
	watchForTimeout()
	inbox = make([]byte, inboxBytes)
	release()
	// Reading the figures empties the allocator's caches, so it comes first.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fillAllocatorCaches(&stats)
	postponeCollection(stats.HeapInuse)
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
func fillAllocatorCaches(stats *runtime.MemStats) {
	for _, class := range stats.BySize {
		if size := int(class.Size); size > 0 && size <= 2048 {
			sink = make([]byte, size)
			sink = make([]*byte, size/8)
		}
	}
	sink = nil
}

// postponeCollection leaves room on the heap. If the snapshot were near the collector's trigger,
// every request would pay for a collection. The usual pace returns after the first.
func postponeCollection(heapBytes uint64) {
	const usual = 100
	// The collector's goal is at least 4 MiB for each 100, and it may start at 70% of its goal.
	const triggerBytesPerPercent = 4 << 20 / 100 * 7 / 10
	needed := heapBytes + heapRoomBytes
	debug.SetGCPercent(max(usual, int(needed/triggerBytesPerPercent)))
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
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
