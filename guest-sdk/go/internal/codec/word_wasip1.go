package codec

import "unsafe"

// load64 reads eight bytes in one instruction, which the compiler does not do by itself for
// WebAssembly. The caller has checked the bounds, and WebAssembly allows any alignment.
func load64(text string, at int) uint64 {
	return *(*uint64)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), at))
}
