package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/spout"
	"github.com/holdfast/holdfast/tuple"
)

// timed is a message that knows when it should have left, and when it did.
type timed struct {
	Payload      string
	Due, Emitted time.Duration
}

// percentiles are in microseconds.
type percentiles struct {
	P50  float64 `json:"p50_us"`
	P99  float64 `json:"p99_us"`
	P999 float64 `json:"p999_us"`
	Max  float64 `json:"max_us"`
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Hour), 3) }

func percentilesOf(h *hdrhistogram.Histogram) percentiles {
	at := func(percent float64) float64 { return float64(h.ValueAtQuantile(percent)/100) / 10 }
	return percentiles{at(50), at(99), at(99.9), at(100)}
}

func (p percentiles) String() string {
	return fmt.Sprintf("p50 %v µs, p99 %v µs, p99.9 %v µs, max %v µs", p.P50, p.P99, p.P999, p.Max)
}

type latency struct {
	Rate     float64     `json:"rate"`
	Messages int64       `json:"messages"`
	FromEmit percentiles `json:"from_emit"`
	FromDue  percentiles `json:"from_due"`
}

func (l latency) String() string {
	return fmt.Sprintf("%d messages at %v/s\nemit to ack: %v\ndue to ack:  %v", l.Messages, l.Rate, l.FromEmit, l.FromDue)
}

func latencyCommand(c *common) *cobra.Command {
	var rate float64
	cmd := &cobra.Command{
		Use:   "latency",
		Short: "Time from emit to ack through the chain, at a steady rate",
		Long: "Time from emit to ack through the chain, at a steady rate.\n\n" +
			"The time from when each message was due is given too. It includes any wait\n" +
			"before the emit, the spout's own oversleeping among it.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !(rate > 0) {
				return fmt.Errorf("--rate is %v, and must be above zero", rate)
			}
			began, fromEmit, fromDue := time.Now(), newHistogram(), newHistogram()
			var recordErr error
			source := steady(began, rate).OnAck(func(_ context.Context, _ tuple.ID, m timed) {
				if now := time.Since(began); m.Due >= c.warmUp {
					recordErr = errors.Join(recordErr, fromEmit.RecordValue(int64(now-m.Emitted)), fromDue.RecordValue(int64(now-m.Due)))
				}
			})
			t, sunk := wireChain(source, 1)
			if _, err := c.measure(cmd.Context(), trial{topology: t, store: "memory", verify: sunk.check}); err != nil || recordErr != nil {
				return errors.Join(err, recordErr)
			}
			return c.print(cmd, latency{rate, fromEmit.TotalCount(), percentilesOf(fromEmit), percentilesOf(fromDue)})
		},
	}
	cmd.Flags().Float64Var(&rate, "rate", 10000, "messages per second")
	return cmd
}

// steady emits on a fixed schedule. When it is late it catches up, so that a
// stall shows in the messages that were due during it.
func steady(began time.Time, rate float64) spout.Source[timed] {
	payload := shape{bytes: 100}.text()
	return spout.Seekable(func(ctx context.Context, cursor *spout.Cursor[timed]) error {
		for n := uint64(1); ; n++ {
			due := time.Duration(float64(n) / rate * float64(time.Second))
			if wait := due - time.Since(began); wait > 0 {
				core.Sleep(ctx, wait)
			}
			if err := cursor.Emit(ctx, timed{payload, due, time.Since(began)}, n); err != nil {
				return err
			}
		}
	})
}
