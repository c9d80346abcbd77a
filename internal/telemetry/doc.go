// Package telemetry makes a run's spans and keeps its measurements, through the
// OpenTelemetry API alone.
//
// A sampled message has this trace, in which every span has its id and an outcome:
//
//	send SPOUT               a child of the caller's span, if there was one
//	├─ store SPOUT           the write to the pending store
//	└─ deliver SPOUT         one for each attempt
//	   ├─ process BOLT       a bolt's span is a child of the one that emitted its tuple
//	   │  └─ process BOLT
//	   └─ settle SPOUT       from the delivery to the verdict
//
// The spans that others hang from end at once, so a crash leaves no trace without its root.
package telemetry

const scope = "github.com/holdfast/holdfast"
