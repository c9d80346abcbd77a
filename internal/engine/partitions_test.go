package engine_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/holdfasttest"
	"github.com/holdfast/holdfast/internal/e2e"
	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/replay"
	"github.com/holdfast/holdfast/spout"
)

func TestTheEndOfAnOutageIsLoggedOnceForAllPartitions(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		emitLater := func(ctx context.Context, out *spout.Out[int]) error {
			time.Sleep(2 * time.Second)
			if err := out.Emit(ctx, 1); err != nil {
				return err
			}
			return e2e.Hang(ctx)
		}
		topology := holdfast.New("outage")
		holdfast.Bolt(holdfast.Spout(topology, "in", spout.Func(emitLater), holdfast.Tasks(5)), "out", e2e.Pass())
		server := memserver.New()
		var log strings.Builder
		w := holdfasttest.Start(t, topology, server.Connect(), holdfast.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		server.Stop()
		time.Sleep(3 * time.Second)
		server.Start(0)
		time.Sleep(3 * time.Second)
		e2e.Must(t, w.Stop())
		e2e.Equal(t, "lines", strings.Count(log.String(), "taking writes again"), 1)
	})
}

func TestGuarantee7ManyBusyPartitionsGatherNoMoreThanAStopCanDrain(t *testing.T) {
	e2e.Bubble(t, func(t *testing.T) {
		flood := func(ctx context.Context, out *spout.Out[int]) error {
			for {
				if err := out.Emit(ctx, 1); err != nil {
					return err
				}
			}
		}
		topology := holdfast.New("many")
		holdfast.Bolt(holdfast.Spout(topology, "in", spout.Func(flood), holdfast.Tasks(200)), "out", e2e.Slow(time.Millisecond))
		w := holdfasttest.Start(t, topology, replay.Memory(), quiet)
		time.Sleep(2 * time.Second)
		e2e.Must(t, w.Stop())
		e2e.Equal(t, "the messages that are left", topology.Stats().Pending, 0)
	})
}
