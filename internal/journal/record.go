package journal

import (
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// maxErrorBytes is what is kept of an error's text: enough for the top of a stack.
const maxErrorBytes = 4096

// The formats of a source's entries, segments aside.
var (
	Heads   = NewFormat[Head]()
	Records = NewFormat[Record]()
)

// Head is the state of a source's partition.
type Head struct {
	// UUID is random, and the base of the ids of the partition's messages.
	UUID uuid.UUID `cbor:"uuid"`
	Cursor
	Trial Trial `cbor:"trial,omitzero"`
	// Exhausted says that a bounded input with no positions has all been stored.
	Exhausted bool `cbor:"exhausted,omitempty"`
	// Latest has the labels of the messages that are stored, but that their input may still hold.
	Latest []string `cbor:"latest,omitempty"`
}

// Trial is the group of messages that is running on probation, if Size is not zero.
type Trial struct {
	// Size is 1 only if nothing else is running in the process.
	Size  int    `cbor:"size"`
	First uint64 `cbor:"first"`
	Last  uint64 `cbor:"last"`
}

// Cursor is where a partition goes on after a restart.
type Cursor struct {
	// Seq is the number of the next message.
	Seq uint64 `cbor:"seq"`
	// Position is where the source resumes, if it has positions. Every message
	// before it has settled, or is a record.
	Position uint64 `cbor:"position,omitempty"`
	// Horizon is that of the next message, if the source has event time.
	Horizon core.Time `cbor:"horizon,omitempty"`
}

// Record is a message on its own: one that waits for a retry, has been moved
// out of its segment, or is dead.
type Record struct {
	Label    string `cbor:"label,omitempty"`
	Position uint64 `cbor:"position,omitempty"`
	Payload  []byte `cbor:"payload"`
	Trace    []byte `cbor:"trace,omitempty"`
	core.Stamp
	// Charged is the number of attempts that count against the limit.
	Charged int `cbor:"charged,omitempty"`
	// Wait is the delay before the next attempt, from the latest failure.
	Wait     time.Duration `cbor:"wait,omitempty"`
	Failures []Failure     `cbor:"failures,omitempty"`
}

// Letter returns the record as a dead letter.
func (r Record) Letter(id tuple.ID, source, traceID string) replay.DeadLetter {
	letter := replay.DeadLetter{ID: id, Source: source, TraceID: traceID, Payload: r.Payload}
	for _, f := range r.Failures {
		letter.Failures = append(letter.Failures, f.Restore())
	}
	return letter
}

// Failure is the stored form of a [tuple.Failure].
type Failure struct {
	Cause     tuple.Cause   `cbor:"cause"`
	Component string        `cbor:"component"`
	Task      int           `cbor:"task"`
	Worker    string        `cbor:"worker"`
	Error     string        `cbor:"error,omitempty"`
	Age       time.Duration `cbor:"age,omitempty"`
	Attempt   int           `cbor:"attempt"`
	Time      time.Time     `cbor:"time"`
	Final     bool          `cbor:"final,omitempty"`
}

// NewFailure returns what is stored of f.
func NewFailure(f tuple.Failure) Failure {
	text := ""
	if f.Err != nil {
		text = fmt.Sprint(f.Err)
	}
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "…"
	}
	return Failure{f.Cause, f.Component, f.Task, f.Worker, text, f.Age, f.Attempt, f.Time, f.Final}
}

// Restore returns the failure, with an error that has the stored text.
func (f Failure) Restore() tuple.Failure {
	restored := tuple.Failure{
		Cause: f.Cause, Component: f.Component, Task: f.Task, Worker: f.Worker,
		Age: f.Age, Attempt: f.Attempt, Time: f.Time, Final: f.Final,
	}
	if f.Error != "" {
		restored.Err = errors.New(f.Error)
	}
	return restored
}
