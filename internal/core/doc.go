// Package core is what a component hands the engine, and what the engine hands
// back. It lets the spout and bolt packages export no plumbing.
package core

// Sealed hides a description from users. A public type that is defined as a
// Sealed has no fields or methods but those that its own package gives it.
type Sealed[V any] struct{ v V }

// Seal wraps a description.
func Seal[V any](v V) Sealed[V] { return Sealed[V]{v} }

// Open returns the description.
func (s Sealed[V]) Open() V { return s.v }
