// Package tuple is the vocabulary that the other packages share.
//
// Handlers need two things from it: [From], which says what message the tuple
// at hand belongs to, and [Failure], which says why and where an attempt
// failed. The rest (anchors, batches and value codecs) is what tuples are made
// of, for pipelines that use the acker or the transport on their own.
//
// Nothing here starts a goroutine or reads a clock.
package tuple
