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

// State describes a bolt with durable state by key. Here and in [Logic], a value is a pointer to
// the bolt's input type. What it points to is only read, and only during the call.
type State struct {
	Settings
	// Hash is a func(I) uint64, where I is the input type. It returns the hash of a value's key.
	Hash any
	// Key is the func(I) K that returns that key.
	Key any
	// Identity is the hash by which a replayed value is recognised. It is nil if that is Hash.
	Identity func(value any) uint64
	// Blind, if set, says which part of a value the identity overlooks.
	Blind error
	// Late, if set, gives a value that comes after its window has closed to the Emitter of the side output with LateTag.
	Late    func(emitter, value any)
	LateTag any
	// Open makes the logic of one task, given the description with all its settings.
	Open func(spec State, run Circumstances, out Outputs) (Logic, error)
}

// Settings is the part of a [State] that is plain data.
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
type Logic interface {
	// Locate finds the place of a value, which is valid until the next call.
	Locate(c *Call, value any) *Place
	// LocateKeys is a quicker way to the Hash and the Key of some values' places. It takes up to [KeysAtOnce] values
	// of a batch's column from an index on. The keys are nil if all are empty, and the hashes if it has no such way.
	LocateKeys(values any, lo, n int) (hashes []uint64, keys []string)
	// Name returns the name of one of the cells of the value that was located last. It is valid until the next call.
	Name(cell int) string
	// Apply changes the cells that Locate has found for a value at the same times.
	// If it fails or panics, it leaves them as they were.
	Apply(c *Call, value any, cells []Cell) error
	// Open activates a cell: a new one if the body is nil. It keeps neither the name nor the bytes.
	Open(c *Call, name string, stored Stored) (Cell, error)
	Upkeep() Upkeep
}

// Place is where a value goes. It tells cells apart as their names do, and takes less work.
type Place struct {
	// Hash is that of the key.
	Hash uint64
	// Key is the stored form of the key, with which the names of its cells begin. It is empty if no other key has the hash.
	Key string
	// The value goes to one or two Cells of the key, with consecutive numbers from Block on.
	Block int64
	Cells int
	// Until the processing time moves, every value with an event time from From up to To has that Block and those Cells.
	From, To Time
}

// KeysAtOnce is how many values [Logic.LocateKeys] takes.
const KeysAtOnce = 128

// Stored is the stored form of a cell.
type Stored struct {
	// Shape is that of the [Upkeep] whose cell has made the body.
	Shape string
	Body  []byte
}

// Upkeep is what the cells of a [Logic] need from the engine besides tuples and timers.
type Upkeep struct {
	// Preload, if set, yields the keys and hashes of the cells to activate at the start.
	Preload iter.Seq2[string, uint64]
	// VisitEvery, if set, is the time between visits to all cells.
	VisitEvery time.Duration
	// EvictAfter, if set, is how long an unused cell stays in memory.
	EvictAfter time.Duration
	// Passivates says whether the cells have anything to do when they leave memory.
	Passivates bool
	// Watched says that the user's code can tell which cells are active, so they stay active for as long as there is room.
	Watched bool
	// EndsSilently says that the end of input only empties a cell that has no timers.
	EndsSilently bool
	// Shape is what the stored forms of all cells leave out, such as the names of fields.
	Shape string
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

// Lower makes a time the due one of a clock, unless an earlier one is.
func (t *Timers) Lower(clock Clock, at Time) {
	if t[clock] == 0 || at < t[clock] {
		t[clock] = at
	}
}

// LowerAll is Lower with each of some times that is not zero.
func (t *Timers) LowerAll(other Timers) {
	for clock := range Clocks {
		if other[clock] != 0 {
			t.Lower(clock, other[clock])
		}
	}
}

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
	// Peek reads what a call would read first, so that the processor's cache has it. Its result means nothing.
	Peek() uint64
	// Recycle lets the logic use the cell's memory for another. It is the last call.
	Recycle()
}

// Call is the setting of one call of a [Logic] or a [Cell].
type Call struct {
	Context context.Context
	// Key is the cell's name, in the calls of a Cell. Its bytes are valid only during the call.
	Key string
	// Now is the processing time, which never goes back.
	Now Time
	// Stamp is the tuple's, with a horizon no lower than the watermark. Emits inherit it.
	Stamp
}
