//go:build !wasip1

package codec

import "encoding/binary"

func load64(text string, at int) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[at : at+8]))
}
