package core

import (
	"context"
	"log/slog"
	"time"

	"github.com/holdfast/holdfast/tuple"
)

// Spout describes a source of messages.
type Spout[T any] struct {
	// Plan looks at the input before anything runs, and applies what the user has Declared of it.
	Plan     func(tasks int, declared []Declaration) (Plan, error)
	Declared []Declaration
	Ack      func(ctx context.Context, id tuple.ID, v T)
	Fail     func(ctx context.Context, id tuple.ID, v T, failure tuple.Failure)
	NoReplay bool
	// Time, if set, gives each message its event time.
	Time     func(T) (time.Time, error)
	Lateness time.Duration
}

// Declaration is what a method of a source, such as Bounded, changes in its input. It fails if that does not fit.
type Declaration func(*Input) error

// Plan is a spout that is ready to run.
type Plan struct {
	Input
	// Run reads one of the partitions.
	Run func(ctx context.Context, partition string, in Intake) error
}

// Input is what the engine must know of a spout's input.
type Input struct {
	Partitions []string
	// Grows means that more partitions may be found while the source runs. It may then begin with none.
	Grows bool
	// Divisible means that the user may name other partitions.
	Divisible bool
	// Bounded input has an end. Identity, if set, tells it from other inputs.
	Bounded  bool
	Identity string
	// Positions means that the input is its own journal: it can be read again
	// from a position, so only a cursor is stored.
	Positions bool
	// Once means that no later run can read this input, so none resumes it.
	Once bool
	// Each means that every worker of a group reads an input of its own.
	Each bool
	// Restarts means that the spout cannot go on from where it was, and may emit its input again.
	Restarts bool
	// Eager sources are not paced by the bolts. They are accepted into the
	// store until the limits on pending messages are reached.
	Eager bool
	// Rate is the most messages a second that the spout lets itself emit on a worker, or zero.
	Rate float64
	// Timed messages have an event time, and Lateness is how far one may be behind the newest before it.
	Timed    bool
	Lateness time.Duration
	// Sections, if set, divides a partition into parts that each have an event time of their own, as files do.
	Sections func(partition string) Sections
	// Fed means that the input is the outbox of a stateful bolt.
	Fed bool
	// Files are the paths that are read.
	Files []string
	// Open, if set, gets hold of the input before the run starts. What it
	// returns, if anything, is called when the run has ended.
	Open func(ctx context.Context, env Env) (release func(), err error)
	// Stored, if set, hears what the store has confirmed. It is called on a goroutine of the partition's own, and again
	// after a pause if it fails. A new owner of the partition repeats what the last one may not have reported.
	Stored func(ctx context.Context, receipt Receipt) error
	// Label, if set, names a message by its position.
	Label func(partition string, offset uint64) string
	// Progress, if set, returns the share of the input that has been read.
	Progress func() float64
	// Reading says how the reading goes on this worker. Only a spout has it.
	Reading func() Reading
}

// Reading is what a spout shows in the status.
type Reading struct {
	// Lag is how much each partition has that has not been emitted, for those that have said.
	Lag map[string]int64
	// Restarts counts the times that a partition was begun again after an error.
	Restarts int64
}

// Sections numbers the section that an offset is in, in rising order, and reports whether that is the partition's last.
type Sections = func(offset uint64) (number int, last bool)

// Position is where an input resumes.
type Position struct {
	// Offset rises with each message.
	Offset uint64
	// Detail is whatever else the input needs, such as a file's identity or a leader's epoch. It seldom changes.
	Detail string
}

// Receipt says what the store has of one partition.
type Receipt struct {
	Partition string
	// Position is the stored cursor of an input that has positions.
	Position Position
	// IDs has the labels of the newly stored messages of any other input. The slice must not be changed.
	IDs []string
}

// Env is what a source may use of its worker.
type Env struct {
	Log *slog.Logger
	// Warn logs a line, unless the same message was logged just now.
	Warn func(message string, args ...any)
	// AddPartitions adds the names that are new to an input that grows.
	AddPartitions func(names ...string)
}

type lastResortKey struct{}

// LastResort is the context of an emit that has no regard for room or for a stop. It is for
// the message that a source has taken and cannot put back.
var LastResort = context.WithValue(context.Background(), lastResortKey{}, true)

// Intake is all that a spout may do with one partition, but to emit. It is safe for concurrent use.
type Intake interface {
	// Reject takes the place of Emit for a message that the source could not read. It
	// becomes a dead letter with no payload and that cause, which can only be discarded.
	Reject(ctx context.Context, cause error, label string, next Position) error
	// Advance moves the position on with no message. The cursor gets there once all before it
	// has settled. If the partition had no position, Advance returns only once the store has this one.
	Advance(ctx context.Context, to Position) error
	// Position returns that of the last Emit, Reject or Advance, or else the stored
	// cursor's. It reports false if the partition has never had one.
	Position() (_ Position, ran bool)
	// Sync returns once all that was emitted is in the store, and [Input.Stored] has
	// heard so. For an input that has positions, it returns at once.
	Sync(ctx context.Context) error
	// Refusal says why an emit would have to wait for long, or would fail.
	Refusal() error
	// ID returns the id of an emitted message.
	ID(label string, seq uint64) tuple.ID
	// Slot returns a small number that no other worker of the group has.
	Slot() int
}
