package tuple

import (
	"fmt"
	"time"
)

// Cause is the way in which an attempt failed.
type Cause string

// The causes of failure.
const (
	// Failed means that a handler returned an error, panicked, or failed the tuple.
	Failed Cause = "failed"
	// Hung means that a handler ran for longer than the timeout.
	Hung Cause = "hung"
	// Held means that a manual bolt kept the tuple for longer than the timeout.
	Held Cause = "held"
	// Lost means that the tree was open, but no task or queue had a tuple of
	// it. The message is not charged an attempt.
	Lost Cause = "lost"
	// Crashed means that the process died while the message ran alone.
	Crashed Cause = "crashed"
)

// Failure says why and where one attempt at a message failed. It is an error,
// and wraps the handler's.
type Failure struct {
	Cause Cause
	// Component, Task and Worker are the place. The component is a bolt, or the
	// spout when no bolt had the message.
	Component string
	Task      int
	Worker    string
	// Err is the handler's error. A panic's includes the stack. Once a failure
	// has been stored and read again, only the text is left.
	Err error
	// Age is how long the tuple had hung or been held.
	Age     time.Duration
	Attempt int
	Time    time.Time
	// Final means that the message will not be replayed: it is a dead letter,
	// or replay is off.
	Final bool
}

// Error names the attempt, the place and the cause.
func (f Failure) Error() string {
	text := fmt.Sprintf("attempt %d: %s (task %d on %s): %s", f.Attempt, f.Component, f.Task, f.Worker, f.Cause)
	if f.Age > 0 {
		text += " for " + f.Age.Round(time.Millisecond).String()
	}
	if f.Err != nil {
		text += ": " + f.Err.Error()
	}
	return text
}

// Unwrap returns the handler's error.
func (f Failure) Unwrap() error { return f.Err }
