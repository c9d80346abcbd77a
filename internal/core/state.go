package core

import (
	"context"
	"iter"
	"time"
)

// The number of a stateful bolt's partitions.
const (
	DefaultPartitions = 16
	MaxPartitions     = 1024
)

// State describes a bolt with durable state by key.
type State[I, O any] struct {
	Settings
	// Hash is that of a value's key.
	Hash func(I) uint64
	// Identity is the hash by which a replayed value is recognised. It is nil if that is Hash.
	Identity func(I) uint64
	// Blind, if set, says which part of a value the identity overlooks.
	Blind error
	// Late, if set, takes the values that come after their window has closed.
	Late    func(Out[O], I)
	LateTag any
	// Open makes the logic of one task, given the description as it is by then.
	Open func(spec State[I, O], run Circumstances, out Out[O]) (Logic[I], error)
}

// Settings is the untyped part of a [State].
type Settings struct {
	Partitions int
	// MemoryBytes is how much of the state a worker keeps in memory.
	MemoryBytes int
	AtLeastOnce bool
	// Early, if set, is the time between results that are not final.
	Early   *time.Duration
	Windows *Windows
}

// Windows divides a key's values by one of: Size and Slide, Gap, or Count.
type Windows struct {
	Size, Slide, Gap time.Duration
	Count            int
	// Processing windows go by the worker's clock even if tuples have an event time.
	Processing bool
}

// Circumstances is what a stateful bolt must know of its topology.
type Circumstances struct {
	Bounded bool
	// Timed and Untimed name a spout above the bolt that has event time, and one that has not.
	Timed, Untimed string
}

// Logic is what one task does with values. The engine keeps its cells.
type Logic[I any] struct {
	// Keys names the one or two cells that a value goes to, which are valid until the next
	// call, and returns the hash of its key.
	Keys func(c *Call, v I) (keys []string, hash uint64)
	// Apply changes those cells. If it fails or panics, they must be as they were.
	Apply func(c *Call, v I, cells []Cell) error
	Cells
}

// Cells is the untyped part of a [Logic].
type Cells struct {
	// Open activates a cell: a new one if stored is nil.
	Open func(c *Call, key string, stored []byte) (Cell, error)
	// Preload, if set, yields the keys and hashes of the cells to activate at the start.
	Preload iter.Seq2[string, uint64]
	// VisitEvery, if set, is the time between visits to all cells.
	VisitEvery time.Duration
	// EvictAfter, if set, is how long an unused cell stays in memory.
	EvictAfter time.Duration
	// Passivates says whether the cells have anything to do when they leave memory.
	Passivates bool
	// Schema describes the stored cells, for the manifest.
	Schema map[string]string
}

// Scratch returns an empty buffer for one task. A smaller one would share its cache line, and writing it for
// each tuple would slow down the other tasks.
func Scratch() []byte { return make([]byte, 0, 256) }

// Clock is a kind of time.
type Clock int

// The clocks.
const (
	EventClock Clock = iota
	ProcessingClock
	Clocks
)

// Timers has the time at which a cell is next due by each clock, or zero.
type Timers [Clocks]Time

// Cell is a unit of state that is stored as one value. A call that fails or
// panics leaves it as it was, and its emits are taken back.
type Cell interface {
	Due() Timers
	// Fire does what is due first by a clock.
	Fire(c *Call, clock Clock) error
	// Create makes the cell of a key that is loaded ahead exist.
	Create(c *Call) error
	Visit(c *Call) error
	// End gives results at the end of input. It is called until the cell is empty, or has no timers left.
	End(c *Call) error
	// Discard drops what is due first by a clock, or with [Clocks] everything.
	Discard(c *Call, clock Clock)
	// Append adds the stored form to dst, or nothing if the cell is empty.
	Append(dst []byte) ([]byte, error)
	// Passivate is called when the cell leaves memory.
	Passivate(c *Call)
}

// Call is the setting of one call of a [Logic] or a [Cell].
type Call struct {
	Context context.Context
	// Key is the cell's, in the calls of a Cell.
	Key string
	// Now is the processing time, which never goes back.
	Now Time
	// Stamp is the tuple's, with a horizon no lower than the watermark. Emits inherit it.
	Stamp
}
