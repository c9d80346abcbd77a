// Package inspect decodes what a store holds, with no worker and without claiming anything.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/status"
	"github.com/holdfast/holdfast/internal/telemetry"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/tuple"
)

// Contents describes every run of some topologies, or of all if none is named.
func Contents(ctx context.Context, store replay.Store, topologies ...string) (status.Contents, error) {
	contents := status.Contents{Runs: []status.Run{}}
	err := eachPartition(ctx, store, topologies, func(r journal.Reader, runName string) error {
		run := findOrAdd(&contents, r.Partition.Topology, runName)
		epoch, token, err := store.Owner(ctx, r.Partition)
		if err != nil {
			return err
		}
		if r.Partition.Name == runName {
			return describeRun(ctx, r, run, journal.WorkerOf(token))
		}
		if _, isState := stateOf(r.Partition); isState {
			p := describeState(ctx, r)
			p.Epoch = epoch
			p.Owner = journal.WorkerOf(token)
			run.States = append(run.States, p)
			return nil
		}
		p := describePartition(ctx, r)
		p.Epoch = epoch
		p.Owner = journal.WorkerOf(token)
		run.Partitions = append(run.Partitions, p)
		return nil
	})
	return contents, err
}

func findOrAdd(contents *status.Contents, topology, name string) *status.Run {
	i := slices.IndexFunc(contents.Runs, func(run status.Run) bool { return run.Topology == topology && run.Name == name })
	if i < 0 {
		i = len(contents.Runs)
		contents.Runs = append(contents.Runs, status.Run{Topology: topology, Name: name, Partitions: []status.Partition{}})
	}
	return &contents.Runs[i]
}

// visitor is given a partition, and the name of its run.
type visitor func(r journal.Reader, run string) error

func eachPartition(ctx context.Context, store replay.Store, topologies []string, visit visitor) (err error) {
	if len(topologies) == 0 {
		topologies, err = store.Topologies(ctx)
		if err != nil {
			return err
		}
	}
	for _, topology := range slices.Sorted(slices.Values(topologies)) {
		names, err := store.Partitions(ctx, topology)
		if err != nil {
			return err
		}
		for _, name := range slices.SortedFunc(slices.Values(names), inOrder) {
			run, _, _ := strings.Cut(name, "/")
			r := journal.Reader{Store: store, Partition: replay.Partition{Topology: topology, Name: name}}
			if err := visit(r, run); err != nil {
				return err
			}
		}
	}
	return nil
}

// inOrder sorts the names of partitions so that 2 comes before 10.
func inOrder(a, b string) int {
	i := strings.LastIndexByte(a, '/') + 1
	j := strings.LastIndexByte(b, '/') + 1
	return cmp.Or(strings.Compare(a[:i], b[:j]), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// Running is the state of a run that has a worker whose heartbeat is younger than aliveFor.
const (
	Running  = "running"
	aliveFor = 5 * time.Second
)

func describeRun(ctx context.Context, r journal.Reader, s *status.Run, worker string) error {
	run, _, err := journal.LoadRun(ctx, r)
	s.Worker = worker
	s.Starts = run.Starts
	s.Outputs = run.Outputs
	s.Manifest = run.Manifest
	switch {
	case err != nil:
		s.State = "unreadable: " + err.Error()
	case run.Finished:
		s.State = "finished"
	case run.Starts > 0:
		s.State = "running or crashed"
	default:
		s.State = "stopped"
	}
	if groups := r.Store.Groups(); groups != nil {
		view, ages, err := group.Read(ctx, groups, r.Partition.Topology, r.Partition.Name)
		if err != nil {
			return err
		}
		s.Workers = Members(view, ages)
		isAlive := func(m status.Member) bool { return m.Heartbeat != nil && *m.Heartbeat < aliveFor.Seconds() }
		if slices.ContainsFunc(s.Workers, isAlive) {
			s.State = Running
		}
	}
	return ctx.Err()
}

// nameOf splits the name of a source's partition.
func nameOf(p replay.Partition) (source, part string, positions bool) {
	id, _ := journal.ParsePartitionID(p.Name)
	return id.Set, id.Part.Display(), id.Part.HasCursor()
}

func describePartition(ctx context.Context, r journal.Reader) (p status.Partition) {
	var positions bool
	p.Source, p.Name, positions = nameOf(r.Partition)
	head, err := eachMessage(ctx, r, func(kind journal.Kind, id tuple.ID, record journal.Record) {
		countMessage(&p, kind, id, record)
	})
	p.Next = head.Seq
	if positions {
		p.Cursor = &head.Position
	}
	if err != nil {
		p.Problem = err.Error()
	}
	return p
}

func countMessage(p *status.Partition, kind journal.Kind, id tuple.ID, record journal.Record) {
	hasFailed := len(record.Failures) > 0
	switch {
	case kind == journal.DeadKind:
		p.Dead++
	case hasFailed:
		p.Pending++
		p.Retrying++
	default:
		p.Pending++
	}
	if !hasFailed {
		return
	}
	last := record.Failures[len(record.Failures)-1]
	if p.LastError == nil || last.Time.After(p.LastError.Time) {
		p.LastError = &status.MessageFailure{
			MessageID: id.String(),
			TraceID:   telemetry.ReadTraceContext(record.Trace).TraceID(),
			Failure:   telemetry.Describe(last.Restore()),
		}
	}
}

// eachMessage visits each stored message once, in the form that overrides its others.
func eachMessage(ctx context.Context, r journal.Reader, visit func(journal.Kind, tuple.ID, journal.Record)) (journal.Head, error) {
	head, _, err := journal.Load(ctx, r, journal.HeadKey, journal.Heads)
	id := tuple.NewID(head.UUID)
	seen := map[uint64]bool{}
	for _, kind := range []journal.Kind{journal.DeadKind, journal.RecordKind} {
		if err != nil {
			return head, err
		}
		err = journal.Scan(ctx, r, kind, journal.Records.Decode, func(seq uint64, record journal.Record) bool {
			id.Seq = seq
			id.Label = record.Label
			if !seen[seq] {
				visit(kind, id, record)
			}
			seen[seq] = true
			return true
		})
	}
	if err != nil {
		return head, err
	}
	return head, journal.Scan(ctx, r, journal.SegmentKind, journal.DecodeSegment, func(first uint64, s journal.Segment) bool {
		for i, m := range s.Messages {
			id.Seq = first + uint64(i)
			id.Label = m.Label
			if !seen[id.Seq] {
				visit(journal.SegmentKind, id, journal.Record{Payload: s.Shape.Alone(m.Payload), Trace: m.Trace})
			}
		}
		return true
	})
}
