// Package journal is the stored format, and the one way to write it.
//
// A source's partition holds these entries, with sequence numbers in 16 hex digits:
//
//	head    the partition's UUID, its next sequence number and its cursor
//	s/SEQ   a segment: messages with consecutive numbers from SEQ on
//	r/SEQ   a record: one message that has left its segment, with its attempts
//	d/SEQ   a dead letter, in the form of a record
//
// A record or dead letter overrides the same message in a segment.
package journal
