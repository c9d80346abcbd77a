//go:build (amd64 || arm64) && gc && !purego

package prefetch

import "unsafe"

//go:noescape
func line(address unsafe.Pointer)

//go:noescape
func span(address unsafe.Pointer, bytes uintptr)
