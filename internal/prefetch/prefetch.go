// Package prefetch asks the processor to bring memory into its cache, and does not wait for that.
//
// A lookup in a large table takes several steps, each of which waits a hundred nanoseconds or more for main memory.
// If a loop asks for one step's memory for many lookups, and the next loop takes that step, they all wait at once.
// A prefetch changes nothing, and does nothing on processors other than amd64 and arm64.
package prefetch

import "unsafe"

// At asks for the cache line at an address.
func At[T any](address *T) { line(unsafe.Pointer(address)) }

// All asks for all of a value.
func All[T any](value *T) { span(unsafe.Pointer(value), unsafe.Sizeof(*value)) }
