package task

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/flow"
)

// longestGather is how long a manual or a guarded bolt's acks and emits may wait for a handler that has slowed down.
const longestGather = time.Millisecond

// gatherer lets the acks and emits of a manual task gather while the task works through a batch.
//
// The handler may wait for the effect of an earlier emit or ack, so a timer passes them on if the batch
// takes long. The timer calls release, and the rest belongs to the task's goroutine.
type gatherer struct {
	tuples  *heldList
	senders []*flow.Sender
	timer   *time.Timer // nil until it is needed
	// begun says that there has been a gathering since the last call of end, and on that it is still going on.
	begun bool
	on    atomic.Bool
}

func (g *gatherer) begin() {
	g.begun = true
	g.on.Store(true)
	g.tuples.gatherAcks()
	for _, sender := range g.senders {
		sender.Gather()
	}
	// This comes last, so that a release follows even if an earlier one has run meanwhile.
	if g.timer == nil {
		g.timer = time.AfterFunc(longestGather, g.release)
	} else {
		g.timer.Reset(longestGather)
	}
}

func (g *gatherer) release() {
	g.tuples.releaseAcks()
	for _, sender := range g.senders {
		sender.Release()
	}
	g.on.Store(false)
}

// end passes all on, and waits for the queues that this has filled.
func (g *gatherer) end() {
	if !g.begun {
		return
	}
	g.begun = false
	g.timer.Stop()
	g.release()
	for _, sender := range g.senders {
		sender.Wait()
	}
}
