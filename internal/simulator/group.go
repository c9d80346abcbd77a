package simulator

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
)

// group keeps a process running in each place, as systemd or Kubernetes would. It is safe for concurrent use.
type group struct {
	server     *memserver.Server
	recorder   *recorder
	newProcess func(name string, place int, client *memserver.Client) *process
	// onUncleanExit hears of each process that was running and has ended without draining.
	onUncleanExit func(*process)
	supervisors   sync.WaitGroup

	mu sync.Mutex
	// places has the running processes, and wanted says which places should have one.
	places [plan.MaxWorkers]*process
	wanted [plan.MaxWorkers]bool
	// closed means that no more processes are started. The bounded run has finished, or the simulation is over.
	closed    bool
	lossNamed bool
}

func newGroup(server *memserver.Server, r *recorder, newProcess func(string, int, *memserver.Client) *process) *group {
	return &group{server: server, recorder: r, newProcess: newProcess}
}

// supervise starts a process in a place, and another whenever that has ended.
func (g *group) supervise(place int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.wanted[place] = true
	g.supervisors.Go(func() {
		for life := 1; ; life++ {
			p, afterLoss := g.start(place, life)
			if p == nil {
				return
			}
			result := p.run()
			result.ReadyAfterLoss = afterLoss && p.isReady()
			g.noteExit(place, p, result)
			time.Sleep(p.downtime)
		}
	})
}

func (g *group) start(place, life int) (p *process, afterLoss bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, false
	}
	p = g.newProcess(fmt.Sprintf("w%d.%d", place, life), place, g.server.Connect())
	g.places[place] = p
	g.recorder.logf("%s starts", p.name)
	return p, g.lossNamed
}

func (g *group) noteExit(place int, p *process, result model.Process) {
	g.recorder.logf("%s has ended: %s %s", p.name, result.Outcome, result.Error)
	g.recorder.update(func(h *model.History) { h.Processes = append(h.Processes, result) })
	if result.Outcome != model.Clean && result.Outcome != model.NamedLoss {
		g.onUncleanExit(p)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.places[place] = nil
	if result.Outcome == model.NamedLoss {
		g.lossNamed = true
	}
	if g.recorder.plan.Bounded && result.Outcome == model.Clean && result.Error == "" {
		g.closed = true
	}
}

// at returns the process in a place, or nil.
func (g *group) at(place int) *process {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.places[place]
}

func (g *group) processes() []*process {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.places[:]), func(p *process) bool { return p == nil })
}

// hasEnded reports whether a bounded run has finished, or a loss keeps the run from going on.
func (g *group) hasEnded() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed || g.lossNamed
}

// busy says what keeps the group from being at rest, if anything does.
func (g *group) busy() string {
	g.mu.Lock()
	places, wanted := g.places, g.wanted
	g.mu.Unlock()
	var reasons []string
	for place, p := range places {
		if !wanted[place] {
			continue
		}
		if p == nil || !p.isReady() || p.running.Err() != nil {
			reasons = append(reasons, fmt.Sprintf("worker %d is not running", place))
		} else if stats := p.program.topology.Stats(); stats.Pending > 0 || stats.Trees > 0 {
			reasons = append(reasons, fmt.Sprintf("%s has %d messages and %d trees", p.name, stats.Pending, stats.Trees))
		}
	}
	return strings.Join(reasons, ", ")
}

// awaitExits waits until no process is running, for at most some time.
func (g *group) awaitExits(limit time.Duration) {
	deadline := time.Now().Add(limit)
	for len(g.processes()) > 0 && time.Now().Before(deadline) {
		time.Sleep(lookEvery)
	}
}

// stopAll stops every process, and returns when all have ended.
func (g *group) stopAll() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.recorder.logf("all workers are stopped")
	for _, p := range g.processes() {
		p.stop(0)
	}
	g.supervisors.Wait()
}
