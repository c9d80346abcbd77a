//go:build !(amd64 || arm64) || !gc || purego

package prefetch

import "unsafe"

func line(unsafe.Pointer) {}

func span(unsafe.Pointer, uintptr) {}
