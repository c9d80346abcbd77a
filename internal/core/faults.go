package core

import (
	"context"

	"github.com/holdfast/holdfast/tuple"
)

// Loss is a way in which an injected fault makes something vanish.
type Loss int

// The losses.
const (
	// LostTuple never reaches the handler.
	LostTuple Loss = iota
	// LostAck never reaches the acker.
	LostAck
	// ForgottenAck is never made, so a manual bolt goes on holding the tuple.
	ForgottenAck
)

// Tap injects faults into one task, whose goroutine calls it.
type Tap interface {
	// Active reports whether the task has any fault just now.
	Active() bool
	// Call comes before each call of the handler, with the number of its tuples.
	// It may wait or panic, and its error takes the call's place.
	Call(ctx context.Context, tuples int, info func(i int) tuple.Info) error
	// Spared returns how many of the next calls, up to a limit, no fault will strike.
	// The task may make those without Call, and then reports their number to Made.
	Spared(limit int) int
	Made(calls int)
	// Loses decides whether the next tuple or ack vanishes.
	Loses(Loss) bool
	// Losing reports whether Loses may be true at all just now.
	Losing() bool
}
