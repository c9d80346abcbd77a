package simulator

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
	"github.com/holdfast/holdfast/internal/wake"
)

const (
	// timeToSettle is how long the group has to come to rest after the last fault.
	timeToSettle = 3 * time.Minute
	// lookEvery is the time between two looks at whether it has.
	lookEvery = 500 * time.Millisecond
	// timeAfterEnd is how long workers go on after a bounded run has finished, or a loss has been named.
	timeAfterEnd = 15 * time.Second
)

// simulation is one run of a plan.
type simulation struct {
	plan     *plan.Plan
	recorder *recorder
	input    *input
	faults   *faults
	group    *group
}

// Run carries out a plan, writes its events to log, and returns its history. It must be called in a synctest bubble.
func Run(p *plan.Plan, log io.Writer) *model.History {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	server := memserver.New()
	s := &simulation{plan: p, recorder: newRecorder(p, log)}
	s.input = newInput(p, s.recorder)
	s.group = newGroup(server, s.recorder, s.newProcess)
	s.faults = newFaults(p, server, s.group, s.recorder)

	for place, worker := range p.Workers {
		if !worker.Joins {
			s.group.supervise(place)
		}
	}
	s.input.feed(ctx, s.group)
	s.faults.run(s.input.ended)
	if err := s.settle(); err != nil {
		s.recorder.update(func(h *model.History) { h.Unsettled = err.Error() })
	}
	cancel()
	s.input.senders.Wait()
	s.group.stopAll()
	s.readDeadLetters(server.Connect())
	return s.recorder.close()
}

// settle waits for the end of a bounded run, or for an endless one to have been at rest for longer than a takeover takes.
func (s *simulation) settle() error {
	restNeeded := s.plan.Settings.Lease + 2*time.Second
	deadline := time.Now().Add(timeToSettle)
	for lastBusy := time.Now(); time.Now().Before(deadline); time.Sleep(lookEvery) {
		switch {
		case s.group.hasEnded():
			s.group.awaitExits(timeAfterEnd)
			return nil
		case s.plan.Bounded || !wake.IsClosed(s.input.ended) || s.group.busy() != "":
			lastBusy = time.Now()
		case time.Since(lastBusy) >= restNeeded && s.recorder.hasAllResults():
			return nil
		}
	}
	return fmt.Errorf("the group is not done %v after the last fault: %s", timeToSettle, cmp.Or(s.group.busy(), "nothing is pending"))
}
