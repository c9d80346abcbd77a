package partition

import (
	"maps"
	"math"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
)

// Floors is what a worker knows of the source partitions that feed state. It never changes once it has been passed on.
type Floors struct {
	Of map[uuid.UUID]Floor
	// Complete says that no other partition exists.
	Complete bool
}

// Get is an [applied.FloorOf].
func (f *Floors) Get(source uuid.UUID) (applied.Floor, bool) {
	floor, known := f.Of[source]
	return floor.Floor, known
}

// Floor is a source partition's, as its owner saw it at a layout of the group or later.
type Floor struct {
	applied.Floor
	Layout uint64
}

// Record is a partition's record of applied tuples, with how far floors have trimmed it.
type Record struct {
	applied.Record
	// floors are those of the last Trim.
	floors *Floors
	// trimmed is the head's map of the floors below which the record has been dropped.
	trimmed map[uuid.UUID]uint64
	// inherited has the floors of the last owner that this worker has yet to hear of.
	// Any floor from the layout at which the partition was acquired is at least as new.
	inherited map[uuid.UUID]uint64
	layout    uint64
}

func (r *Record) takeOver(trimmed map[uuid.UUID]uint64, layout uint64) {
	r.trimmed = trimmed
	r.layout = layout
	if layout != 0 {
		r.inherited = maps.Clone(trimmed)
	}
}

// Trim drops what has settled by some floors, and reports whether they are new to the record.
// It may leave some of the work to [Record.Sweep].
func (r *Record) Trim(floors *Floors) bool {
	if floors == r.floors {
		return false
	}
	r.floors = floors
	r.Record.Trim(r.floorOf)
	for source := range r.trimmed {
		floor, known := floors.Of[source]
		if !known && floors.Complete {
			delete(r.trimmed, source)
		}
		if floor.Layout >= r.layout || floors.Complete {
			delete(r.inherited, source)
		}
	}
	return true
}

// Sweep does some of what the last Trim has left.
func (r *Record) Sweep() { r.Record.Sweep(r.floorOf) }

// floorOf looks up a floor by which the record is about to be trimmed, and notes it for the head.
func (r *Record) floorOf(source uuid.UUID) (applied.Floor, bool) {
	floor, known := r.floors.Of[source]
	if !known {
		return applied.Floor{Below: math.MaxUint64}, r.floors.Complete
	}
	r.trimmed[source] = max(r.trimmed[source], floor.Below)
	return floor.Floor, true
}

// MayHaveDropped reports whether the partition's last owner may have dropped the record of a message, by
// a floor that this worker has yet to hear of. A replay of such a message could not be recognised.
func (r *Record) MayHaveDropped(source uuid.UUID, seq uint64) bool {
	return len(r.inherited) > 0 && seq < r.inherited[source]
}

// Trimmed returns a number below which messages of a source's partition may have been dropped, by any owner.
func (r *Record) Trimmed(source uuid.UUID) uint64 { return r.trimmed[source] }
