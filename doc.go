// Package holdfast builds and runs stream topologies in which no message is lost.
//
// A [Spout] emits messages, and each [Bolt] turns the tuples of one stream into
// another. The engine tracks every tuple that descends from a message. When all
// of them have been acked, the message is complete. When one fails, hangs or goes
// missing, the message is replayed, and in the end it becomes a dead letter.
//
//	t := holdfast.New("shout")
//	lines := holdfast.Spout(t, "lines", spout.Lines("in.txt"))
//	loud := holdfast.Bolt(lines, "upper", bolt.Map(upper), holdfast.Tasks(4))
//	holdfast.Bolt(loud, "write", bolt.TextFile("out.txt"))
//	err := t.Run(ctx, replay.Memory())
//
// Streams are typed values, so a wrong wire does not compile and a cycle cannot
// be written. A program that is nothing but a topology can leave flags, signals
// and the store to package ops. Copies of it on one Redis store share the work.
package holdfast
