package host

import (
	"strings"
	"unicode/utf8"
	"unsafe"
)

// This file passes strings and lists by the component model's canonical ABI, in which a pointer is
// a 32-bit number. The collector cannot see those, so `held` keeps what they point to. It never
// moves what is on the heap.

var (
	held = make([]unsafe.Pointer, 0, 16)
	// inbox is what remains of the buffer for the host's small values. Writing them side by side
	// dirties few pages, each of which the host must restore after the request.
	inbox []byte
)

const inboxBytes = 32 << 10

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// allocate gives the host room for a value. Strings arrive in UTF-8, so it never resizes one.
//
//go:wasmexport cabi_realloc
func allocate(_, _, _, size uint32) unsafe.Pointer {
	// Eight is the largest alignment, and an empty value needs an address too.
	rounded := int(size)&^7 + 8
	if rounded > len(inbox) {
		// No import may be called from here, and a collection would read the clock. None starts
		// while the goroutine is pinned.
		procPin()
		buffer := make([]byte, max(rounded, inboxBytes))
		held = append(held, unsafe.Pointer(&buffer[0]), unsafe.Pointer(unsafe.SliceData(inbox)))
		procUnpin()
		if rounded > inboxBytes {
			return unsafe.Pointer(&buffer[0])
		}
		inbox = buffer
	}
	room := unsafe.Pointer(&inbox[0])
	inbox = inbox[rounded:]
	return room
}

// release lets go of all that has been passed. What was lifted is by now held by Go's own pointers.
func release() {
	clear(held)
	held = held[:0]
}

func liftString(at, length uint32) string {
	return unsafe.String((*byte)(unsafe.Add(nil, at)), length)
}

// liftOption returns "" for none.
func liftOption(tag, at, length uint32) string {
	if tag&0xff == 0 {
		return ""
	}
	return liftString(at, length)
}

// liftList returns the words of a list whose items have this many each.
func liftList(at, length, wordsEach uint32) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Add(nil, at)), length*wordsEach)
}

func liftStrings(at, length uint32) []string {
	words := liftList(at, length, 2)
	texts := make([]string, length)
	for i := range texts {
		texts[i] = liftString(words[2*i], words[2*i+1])
	}
	return texts
}

func liftOptions(at, length uint32) []string {
	words := liftList(at, length, 3)
	texts := make([]string, length)
	for i := range texts {
		texts[i] = liftOption(words[3*i], words[3*i+1], words[3*i+2])
	}
	return texts
}

func hold(pointer unsafe.Pointer) uint32 {
	held = append(held, pointer)
	return uint32(uintptr(pointer))
}

func lowerBool(value bool) uint32 {
	if value {
		return 1
	}
	return 0
}

// lowerString replaces what is not UTF-8, which the host would take for a fault.
func lowerString(text string) (at, length uint32) {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	return hold(unsafe.Pointer(unsafe.StringData(text))), uint32(len(text))
}

// lowerOption takes "" for none.
func lowerOption(text string) (tag, at, length uint32) {
	if text == "" {
		return 0, 0, 0
	}
	at, length = lowerString(text)
	return 1, at, length
}

func lowerWords(words []uint32) uint32 {
	if len(words) == 0 {
		return 0
	}
	return hold(unsafe.Pointer(&words[0]))
}

func lowerStrings(texts []string) (at, length uint32) {
	words := make([]uint32, 2*len(texts))
	for i, text := range texts {
		words[2*i], words[2*i+1] = lowerString(text)
	}
	return lowerWords(words), uint32(len(texts))
}
