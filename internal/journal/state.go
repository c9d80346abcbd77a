package journal

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/applied"
	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/replay"
)

// StateMark follows a bolt's name in those of its state's partitions.
const StateMark = "#state"

// The kinds of entry in a state's partition.
const (
	// CellKind has all the entries that hold cells: pages, the segments of their log, and their directory.
	CellKind    Kind = "k/"
	PageKind    Kind = CellKind + "p"
	LogKind     Kind = CellKind + "l"
	AppliedKind Kind = "a/"
	OutboxKind  Kind = "o/"
)

// DirectoryKey is the key of the list of a partition's pages.
const DirectoryKey = string(CellKind) + "d"

// Version 1 has an entry for each cell, under its name or, if that is long, under the hash of that.
const (
	PlainCellKind  Kind = CellKind + "="
	HashedCellKind Kind = CellKind + "#"
)

// StateHeads is the format of the head of a state's partition.
var StateHeads = NewFormat[StateHead]()

// StateHead is how far a state's partition has come.
type StateHead struct {
	Watermark core.Time `cbor:"watermark,omitempty"`
	// HeldBy is the id of the message that kept the watermark there, with its source.
	HeldBy string `cbor:"held_by,omitempty"`
	// Newest is the latest event time that has been applied, and Now the processing time.
	Newest core.Time `cbor:"newest,omitempty"`
	Now    core.Time `cbor:"now,omitempty"`
	// Trimmed has, for each source partition, the floor below which the record has been dropped.
	Trimmed map[uuid.UUID]uint64 `cbor:"trimmed,omitempty"`
	// Emitted counts the values ever put in the outbox of each output.
	Emitted map[string]uint64 `cbor:"emitted,omitempty"`
	History History           `cbor:"history,omitzero"`
	// Paged says that no cell has an entry of its own, as in version 1. Cells describes those that have not.
	Paged bool      `cbor:"paged,omitempty"`
	Cells CellsHead `cbor:"cells,omitzero"`
}

// CellsHead describes the cells that are in pages and in their log.
type CellsHead struct {
	// Cells counts them, and Timers those that are due at some time.
	Cells  int64 `cbor:"cells,omitempty"`
	Timers int64 `cbor:"timers,omitempty"`
	// The log has the segments from FirstSegment up to NextSegment.
	FirstSegment uint64 `cbor:"first,omitempty"`
	NextSegment  uint64 `cbor:"next,omitempty"`
	HasDirectory bool   `cbor:"directory,omitempty"`
	// Shapes has each shape that cells were stored with, but for the empty one. They are numbered from 1.
	Shapes []string `cbor:"shapes,omitempty"`
}

// Cell is a stored unit of state.
type Cell struct {
	Key  string
	Due  core.Timers
	Body []byte
}

// DecodeCell reads an entry of [PlainCellKind] or [HashedCellKind]. The body points into its value.
func DecodeCell(entry replay.Entry) (c Cell, err error) {
	body, err := Verify(entry.Value)
	if err != nil {
		return c, err
	}
	r := field.Reader{Rest: body}
	for i := range c.Due {
		c.Due[i] = r.Time()
	}
	c.Key = string(r.Text())
	if plain, ok := strings.CutPrefix(entry.Key, string(PlainCellKind)); ok {
		c.Key = plain
	}
	c.Body = r.Rest
	return c, damaged(r.Err)
}

// SaveApplied adds to a write what has changed in a record.
func SaveApplied(record *applied.Record, w *replay.Write) {
	record.Save(func(key string) { w.Deletes = append(w.Deletes, string(AppliedKind)+key) }, Begin, func(key string, body []byte) {
		w.Puts = append(w.Puts, replay.Entry{Key: string(AppliedKind) + key, Value: End(body)})
	})
}

// LoadApplied adds an entry of [AppliedKind] to a record.
func LoadApplied(record *applied.Record, entry replay.Entry) error {
	body, err := Verify(entry.Value)
	if err != nil {
		return err
	}
	return damaged(record.Load(strings.TrimPrefix(entry.Key, string(AppliedKind)), body))
}

// OutboxKey returns the key of the segment of an output's values from a number on.
func OutboxKey(output string, first uint64) string { return Outbox(output).Key(first) }

// Outbox returns the kind of the segments of one output.
func Outbox(output string) Kind { return OutboxKind + Kind(output) + "/" }

// ParseOutboxKey is the reverse of [OutboxKey].
func ParseOutboxKey(key string) (output string, first uint64, err error) {
	output, number, _ := strings.Cut(strings.TrimPrefix(key, string(OutboxKind)), "/")
	first, err = strconv.ParseUint(number, 16, 64)
	if err != nil {
		return "", 0, fmt.Errorf("%w: the key has no sequence number", replay.ErrDamaged)
	}
	return output, first, nil
}
