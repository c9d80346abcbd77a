package codec

import (
	"reflect"
	"unsafe"
)

// Strings is where the values of a type have their strings.
type Strings []uintptr

// Bytes returns the length of a value's strings together. It is short enough to be inlined in a loop over tuples.
func (s Strings) Bytes(value unsafe.Pointer) (bytes int) {
	for _, offset := range s {
		bytes += len(*(*string)(unsafe.Add(value, offset)))
	}
	return bytes
}

// SplitSizer is [SizerFor] in two forms, of which at most one is set. The first is for the types that point to nothing
// but strings, as most do.
func SplitSizer(t reflect.Type) (strings Strings, other func(v any) int) {
	var parts sizedParts
	parts.add(t, 0, sizeDepth)
	if parts.others == nil {
		return parts.strings, nil
	}
	return nil, SizerFor(t)
}
