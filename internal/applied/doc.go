// Package applied is how state recognises a replay. It is pure, and each of its types belongs to one goroutine at a time.
//
// Each partition of a state has a [Record] of the tuples that it has applied, in one of two ways.
//
// By number. Along a path of Maps and Filters a message brings at most one tuple, so the record
// has only the message's number, and a replay is recognised whatever its value. Its key may
// have changed too, so a task's [Gate] asks the bolt's other partitions before it lets a replay in.
//
// By value. Below any other bolt the record has a hash of each value. If one delivery of a message brings a value
// three times, and its replay does too, the value is applied three times. If the replay brings it four
// times, it is applied once more. So the order in which tuples come does not matter, and a value
// that has changed causes a duplicate, never a loss. [Differing] finds those afterwards.
package applied
