package sources_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/bolt"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

func upTo(offset uint64) spout.Meta { return spout.Meta{Next: spout.Position{Offset: offset}} }

func secondOf(v int) (time.Time, error) { return e2e.Second(v), nil }

// emitOne is a Read that emits one message, and waits for the end of its context.
func emitOne(ctx context.Context, p *spout.Partition[int]) error {
	if err := p.Emit(ctx, 1, upTo(1)); err != nil {
		return err
	}
	return e2e.Hang(ctx)
}

func TestAnAdvanceIntoTheNextSectionStartsItsEventTimeOver(t *testing.T) {
	twoSections := func(string) func(uint64) (int, bool) {
		return func(offset uint64) (int, bool) { return int(offset / 100), offset >= 100 }
	}
	read := func(ctx context.Context, p *spout.Partition[int]) error {
		var err error
		if _, ran := p.Position(); !ran {
			err = errors.Join(p.Emit(ctx, 10, upTo(1)), p.Emit(ctx, 50, upTo(2)), p.Advance(ctx, spout.Position{Offset: 100}))
		}
		select {
		case <-time.After(time.Minute):
			return errors.Join(err, p.Emit(ctx, 10, upTo(101)))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for name, crashes := range map[string]bool{"in one run": false, "across a crash": true} {
		t.Run(name, func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				store := replay.Memory()
				var results e2e.Seen[e2e.Tally]
				start := func() *holdfasttest.Worker {
					reader := &scripted{input: spout.Input{Seekable: true, Bounded: true, Sections: twoSections}, read: read}
					count := bolt.Window(bolt.Tumbling(time.Second), bolt.CountBy(e2e.Self))
					_, w := e2e.Start(t, store, reader.source().EventTime(secondOf, 0), e2e.Feeding(count, &results))
					return w
				}
				if crashes {
					first := start()
					time.Sleep(10 * time.Second)
					first.Crash()
				}
				e2e.Must(t, start().Wait())
				e2e.EqualMaps(t, "counts", e2e.Latest(results.All()), map[int]int64{10: 2, 50: 1})
			})
		})
	}
}

func TestAPanicOfIDSectionsOrProgressStopsTheRun(t *testing.T) {
	inputs := map[string]spout.Input{
		"ID":       {ID: func(string, uint64) string { panic("boom") }},
		"Progress": {Progress: func() float64 { panic("boom") }},
		"Sections": {Sections: func(string) func(uint64) (int, bool) { panic("boom") }},
		"Sections, at a message": {Sections: func(string) func(uint64) (int, bool) {
			return func(offset uint64) (int, bool) {
				if offset > 0 {
					panic("boom")
				}
				return 0, true
			}
		}},
	}
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			e2e.Bubble(t, func(t *testing.T) {
				input.Seekable = true
				reader := &scripted{input: input, read: emitOne}
				source := reader.source().EventTime(secondOf, 0).OnAck(func(context.Context, tuple.ID, int) {})
				err := collect(t, replay.Memory(), source, new(e2e.Seen[int])).Wait()
				function, _, _ := strings.Cut(name, ",")
				if err == nil || !strings.Contains(err.Error(), "its "+function+": panic: boom") {
					t.Errorf("the run ended with %v", err)
				}
			})
		})
	}
}

func TestAFirstAdvanceThatIsRepeatedStillWaitsForTheStore(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		down := make(chan struct{})
		var advanced atomic.Bool
		read := func(ctx context.Context, p *spout.Partition[int]) error {
			<-down
			briefly, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			if err := p.Advance(briefly, spout.Position{Offset: 7}); err != nil {
				return err
			}
			advanced.Store(true)
			return e2e.Hang(ctx)
		}
		group := holdfasttest.NewGroup(t, func() *holdfast.Topology {
			topology := holdfast.New("start")
			reader := &scripted{input: spout.Input{Seekable: true}, read: read}
			holdfast.Bolt(holdfast.Spout(topology, "log", reader.source()), "pass", e2e.Pass())
			return topology
		})
		group.Start()
		end := group.Outage()
		close(down)
		time.Sleep(4 * time.Second)
		e2e.Equal(t, "Advance has succeeded during the outage", advanced.Load(), false)
		end()
		time.Sleep(time.Minute)
		e2e.Equal(t, "Advance has succeeded after the outage", advanced.Load(), true)
	})
}

func TestTheLastPositionOfABoundedRunIsReportedAgainAfterAnError(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		back := time.Now().Add(500 * time.Millisecond)
		var committed atomic.Uint64
		stored := func(_ context.Context, receipt spout.Receipt) error {
			if time.Now().Before(back) {
				return errors.New("the broker is away")
			}
			committed.Store(receipt.Position.Offset)
			return nil
		}
		reader := &scripted{
			input: spout.Input{Seekable: true, Bounded: true, Stored: stored},
			read:  func(ctx context.Context, p *spout.Partition[int]) error { return p.Emit(ctx, 1, upTo(1)) },
		}
		e2e.Must(t, collect(t, replay.Memory(), reader.source(), new(e2e.Seen[int])).Wait())
		e2e.Equal(t, "committed", committed.Load(), 1)
	})
}

func TestADiscoverThatIgnoresItsContextDoesNotHoldUpAStop(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		released := make(chan struct{})
		defer close(released)
		var calls atomic.Int32
		discover := func(context.Context) ([]string, error) {
			if calls.Add(1) > 1 {
				<-released
			}
			return []string{"p"}, nil
		}
		reader := &scripted{input: spout.Input{Seekable: true, Discover: discover}, read: emitOne}
		w := collect(t, replay.Memory(), reader.source(), new(e2e.Seen[int]))
		time.Sleep(time.Minute)
		e2e.Must(t, w.Stop())
		e2e.EqualSlices(t, "calls", reader.calls.All(), []string{"input", "open", "read", "close"})
	})
}
