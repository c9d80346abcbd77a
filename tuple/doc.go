// Package tuple is the vocabulary that the other packages share.
//
// Handlers need two things from it: [From], which says what message the tuple
// at hand belongs to, and [Failure], which says why and where an attempt
// failed. [Root] and [Anchor] are for pipelines that use package acker on its own.
package tuple

import "github.com/holdfast/holdfast/internal/codec"

// ErrNotEncodable reports a type or a value that would not come back from the
// store, or arrive at another worker, as it went in.
var ErrNotEncodable = codec.ErrNotEncodable
