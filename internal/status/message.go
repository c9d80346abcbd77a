package status

import "time"

// The states of a [Message].
const (
	// Stored is all that the store alone can tell of a pending message.
	Stored    = "pending"
	Queued    = "queued"
	Running   = "running"
	Held      = "held"
	Retrying  = "waiting for a retry"
	Dead      = "dead"
	Completed = "completed"
)

// Message says where one message is.
type Message struct {
	MessageID string `json:"message_id"`
	// UUID tells apart messages that have the same id.
	UUID   string `json:"uuid"`
	Source string `json:"source"`
	State  string `json:"state"`
	// Time is when it completed or died, or when its retry is due.
	Time    time.Time `json:"time,omitzero"`
	Attempt int       `json:"attempt,omitempty"`
	// Places are where its tuples are. A queued message with none waits at its source.
	Places   []Place   `json:"places,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	TraceID  string    `json:"trace_id,omitempty"`
	// Payload is the start of a dead letter's, as text, and PayloadBytes its whole size.
	Payload      string `json:"payload,omitempty"`
	PayloadBytes int    `json:"payload_bytes,omitempty"`
}

// Place is some tuples of a message in one state at one bolt.
type Place struct {
	Bolt   string `json:"bolt"`
	Worker string `json:"worker"`
	// Task is absent while the tuples are in a queue that all tasks share.
	Task   *int   `json:"task,omitempty"`
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
	Tuples int    `json:"tuples"`
}

// Whereabouts answers a search for a message id.
type Whereabouts struct {
	Messages []Message `json:"messages"`
	// Unknown says why there are none.
	Unknown string `json:"unknown,omitempty"`
}

// DeadLetters is some of the dead letters, and the number of all.
type DeadLetters struct {
	Total   int       `json:"total"`
	Letters []Message `json:"letters"`
}

// Selection chooses dead letters by their message ids or UUIDs, or all of them.
type Selection struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"all,omitempty"`
}

// Resolved is how many dead letters were redriven or discarded.
type Resolved struct {
	Count int `json:"count"`
}
