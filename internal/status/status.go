// Package status is what a running worker says of itself: the types of the admin
// API, which the dashboard, the command line and the metrics all read.
package status

import "time"

// DefaultAdmin is where a worker serves the admin API, if that port is free.
const DefaultAdmin = "127.0.0.1:7767"

// Worker is a snapshot of one worker. Counts run from its start.
type Worker struct {
	Topology string    `json:"topology"`
	Name     string    `json:"worker"`
	Started  time.Time `json:"started"`
	// State is running, paused, probation, standby, evicted or stopping.
	State string `json:"state"`
	// Faults are those that are being injected.
	Faults     string           `json:"faults,omitempty"`
	Components []Component      `json:"components"`
	Ackers     []Acker          `json:"ackers"`
	Store      Store            `json:"store"`
	Counters   map[string]int64 `json:"counters"`
	Links      Links            `json:"links"`
	// Workers lists the group, if the store can have one. The figures are then those of all together.
	Workers []Member `json:"workers,omitempty"`
	// Jaeger is the address of its pages, and Service the name that it knows the spans by.
	Jaeger  string `json:"jaeger,omitempty"`
	Service string `json:"service,omitempty"`
	// Failures are the latest, newest first.
	Failures []MessageFailure `json:"failures"`
}

// Component is a spout or a bolt. A spout's counts are of messages, and a bolt's of tuples.
type Component struct {
	Name  string   `json:"name"`
	Spout bool     `json:"spout"`
	Tasks int      `json:"tasks"`
	Reads []string `json:"reads,omitempty"`

	Emitted  int64            `json:"emitted"`
	Executed int64            `json:"executed"`
	Acked    int64            `json:"acked"`
	Failed   map[string]int64 `json:"failed"`
	// Skipped counts the executed tuples that did not run, since their attempt had failed.
	Skipped int64 `json:"skipped"`
	// These are of messages: a spout's, or those that a bolt's hooks have emitted.
	Replayed int64 `json:"replayed"`
	Dead     int64 `json:"dead"`
	Pending  int64 `json:"pending"`
	Queued   int64 `json:"queued"`

	// Lag is how much each partition of a spout has that has not been emitted, if its source says.
	// Restarts counts the times that a partition was begun again after an error.
	Lag      map[string]int64 `json:"lag,omitempty"`
	Restarts int64            `json:"restarts,omitempty"`

	// Rate is acks a second, and Capacity the share of its tasks' time that a bolt
	// is working, both over the last few seconds.
	Rate       float64 `json:"rate"`
	Capacity   float64 `json:"capacity"`
	Bottleneck bool    `json:"bottleneck,omitempty"`

	// Complete runs from a message's delivery to its ack, Execute is a handler's
	// time for each tuple, and Process runs from when a bolt takes a tuple to its verdict.
	Complete Latency `json:"complete_latency,omitzero"`
	Execute  Latency `json:"execute_latency,omitzero"`
	Process  Latency `json:"process_latency,omitzero"`

	// Breaker is closed, half-open or open, if the bolt is guarded.
	Breaker   string   `json:"breaker,omitempty"`
	LastError *Failure `json:"last_error,omitempty"`
	State     *State   `json:"state,omitempty"`
}

// TotalLag adds up the lag of a spout's partitions.
func (c *Component) TotalLag() (total int64) {
	for _, lag := range c.Lag {
		total += lag
	}
	return total
}

// State is the durable state of a bolt.
type State struct {
	Partitions int `json:"partitions"`
	// Cells counts what is stored: one for each key, or for each key and open window. Timers counts those that are due some time.
	Cells    int64 `json:"cells"`
	InMemory int64 `json:"in_memory"`
	Timers   int64 `json:"timers"`
	// Recorded is the tuples whose replays would be recognised, and Duplicates those that have been.
	Recorded   int64 `json:"recorded"`
	Duplicates int64 `json:"duplicates"`
	// Differing counts the messages that were counted more than once, because a replay brought other values.
	Differing int64 `json:"differing"`
	Commits   int64 `json:"commits"`
	// HeldBy names the message or the partition that keeps the watermark where it is.
	Watermark time.Time `json:"watermark,omitzero"`
	HeldBy    string    `json:"held_by,omitempty"`
	Idle      bool      `json:"idle,omitempty"`
}

// Add adds the counts of another, and takes its watermark if that is lower.
func (s *State) Add(other State) {
	s.Cells, s.InMemory, s.Timers = s.Cells+other.Cells, s.InMemory+other.InMemory, s.Timers+other.Timers
	s.Recorded, s.Duplicates, s.Commits = s.Recorded+other.Recorded, s.Duplicates+other.Duplicates, s.Commits+other.Commits
	s.Differing += other.Differing
	if other.HeldBy != "" && (s.HeldBy == "" || other.Watermark.Before(s.Watermark)) {
		s.Watermark, s.HeldBy, s.Idle = other.Watermark, other.HeldBy, other.Idle
	}
}

// Latency is percentiles over about the last minute, in seconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
}

// Acker is one shard of the acker pool.
type Acker struct {
	Trees     int   `json:"trees"`
	Completed int64 `json:"completed"`
	Failed    int64 `json:"failed"`
	Timeouts  int64 `json:"timeouts"`
}

// Store is the pending store.
type Store struct {
	Writes  int64   `json:"writes"`
	Errors  int64   `json:"errors"`
	Latency Latency `json:"latency"`
	// Down says that the latest write failed.
	Down bool `json:"down"`
	// Breakers has the state of each Redis server's.
	Breakers map[string]string `json:"breakers,omitempty"`
}

// Failure is one failed attempt.
type Failure struct {
	Time      time.Time `json:"time"`
	Attempt   int       `json:"attempt"`
	Cause     string    `json:"cause"`
	Component string    `json:"component"`
	Task      int       `json:"task"`
	Worker    string    `json:"worker"`
	Error     string    `json:"error,omitempty"`
	// Age is how many seconds the tuple had hung or been held.
	Age   float64 `json:"age,omitempty"`
	Final bool    `json:"final,omitempty"`
}

// MessageFailure is a failure with its message.
type MessageFailure struct {
	MessageID string `json:"message_id"`
	TraceID   string `json:"trace_id,omitempty"`
	Failure
}
