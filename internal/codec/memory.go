package codec

import (
	"reflect"
	"unsafe"
)

// Address returns the pointer that v holds, which must be one. Unlike reflect's UnsafePointer, it costs no call.
func Address(v any) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&v))[1] }

// sliceHeader is the memory of a slice of any type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// valueAt returns the addressable value that p points to.
func valueAt(t reflect.Type, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t, p).Elem() }

func addressOf(v reflect.Value) unsafe.Pointer { return unsafe.Pointer(v.UnsafeAddr()) }

func elementAt(first unsafe.Pointer, i int, stride uintptr) unsafe.Pointer {
	return unsafe.Add(first, uintptr(i)*stride)
}

// entriesAt yields pointers to copies of each key and element of a map. They are valid until the next pair.
func entriesAt(t reflect.Type, p unsafe.Pointer) func(yield func(key, element unsafe.Pointer) bool) {
	return func(yield func(key, element unsafe.Pointer) bool) {
		key, element := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		for entry := valueAt(t, p).MapRange(); entry.Next(); {
			key.SetIterKey(entry)
			element.SetIterValue(entry)
			if !yield(addressOf(key), addressOf(element)) {
				return
			}
		}
	}
}

// isNil reports whether p points to a nil pointer, slice, map or interface. The first word of each tells.
func isNil(p unsafe.Pointer) bool { return *(*unsafe.Pointer)(p) == nil }

func loadInt(p unsafe.Pointer, size uintptr) int64 {
	switch size {
	case 8:
		return *(*int64)(p)
	case 4:
		return int64(*(*int32)(p))
	case 2:
		return int64(*(*int16)(p))
	}
	return int64(*(*int8)(p))
}

func loadUint(p unsafe.Pointer, size uintptr) uint64 {
	switch size {
	case 8:
		return *(*uint64)(p)
	case 4:
		return uint64(*(*uint32)(p))
	case 2:
		return uint64(*(*uint16)(p))
	}
	return uint64(*(*uint8)(p))
}

func loadFloat(p unsafe.Pointer, size uintptr) float64 {
	if size == 4 {
		return float64(*(*float32)(p))
	}
	return *(*float64)(p)
}

// storeInteger writes the low bytes of x.
func storeInteger(p unsafe.Pointer, size uintptr, x uint64) {
	switch size {
	case 8:
		*(*uint64)(p) = x
	case 4:
		*(*uint32)(p) = uint32(x)
	case 2:
		*(*uint16)(p) = uint16(x)
	default:
		*(*uint8)(p) = uint8(x)
	}
}
