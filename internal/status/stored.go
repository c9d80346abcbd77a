package status

import "time"

// Contents is all that a store holds.
type Contents struct {
	Runs []Run `json:"runs"`
}

// Run is one run of a topology.
type Run struct {
	Topology string `json:"topology"`
	Name     string `json:"run"`
	// State is "running", "running or crashed", "stopped" or "finished". Only Redis can tell that a worker is alive.
	State string `json:"state"`
	// Worker is the latest to have run it.
	Worker string `json:"worker"`
	// Starts counts the starts since the last stop.
	Starts     int                          `json:"starts"`
	Outputs    []string                     `json:"outputs,omitempty"`
	Manifest   map[string]map[string]string `json:"manifest"`
	Partitions []Partition                  `json:"partitions"`
	Workers    []Member                     `json:"workers,omitempty"`
	States     []StatePartition             `json:"states,omitempty"`
}

// StatePartition is one partition of a bolt's state. [State] explains the counts.
type StatePartition struct {
	Bolt     string `json:"bolt"`
	Name     string `json:"partition"`
	Owner    string `json:"owner"`
	Epoch    uint64 `json:"epoch"`
	Cells    int    `json:"cells"`
	Timers   int    `json:"timers"`
	Recorded int    `json:"recorded"`
	// Outbox counts the emitted values that are still stored with the state.
	Outbox    int       `json:"outbox"`
	Watermark time.Time `json:"watermark,omitzero"`
	HeldBy    string    `json:"held_by,omitempty"`
	Problem   string    `json:"problem,omitempty"`
}

// Partition is one partition of a source.
type Partition struct {
	Source string `json:"source"`
	Name   string `json:"partition"`
	Owner  string `json:"owner"`
	Epoch  uint64 `json:"epoch"`
	// Next is the number of the next message, and Cursor where an input with positions resumes.
	Next   uint64  `json:"next"`
	Cursor *uint64 `json:"cursor,omitempty"`
	// Pending includes Retrying, and any completed message whose segment is still stored.
	Pending   int             `json:"pending"`
	Retrying  int             `json:"retrying"`
	Dead      int             `json:"dead"`
	LastError *MessageFailure `json:"last_error,omitempty"`
	// Problem is why the partition could not be read to its end.
	Problem string `json:"problem,omitempty"`
}
