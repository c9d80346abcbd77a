package simulator

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/holdfast/holdfast"
	"github.com/holdfast/holdfast/internal/engine"
	"github.com/holdfast/holdfast/internal/memserver"
	"github.com/holdfast/holdfast/internal/simulator/model"
	"github.com/holdfast/holdfast/internal/simulator/plan"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/replay"
)

// restartDelay is how long a process that has ended by itself stays away.
const restartDelay = 100 * time.Millisecond

// retryPolicy leaves room for the two attempts that a fault of a handler may cost, and for those of several freezes.
var retryPolicy = replay.Policy{Attempts: 10, MaxDelay: 500 * time.Millisecond}

// errCrashed is what the spouts and handlers of a process return after its crash. Nobody hears it.
var errCrashed = errors.New("the process has crashed")

// process is one life of a worker. Its methods are safe for concurrent use.
//
// A goroutine cannot be killed or suspended. So a crash or a freeze is made at the edges
// of the process: in its connection to the server, and in each of its spouts and handlers.
type process struct {
	name     string
	recorder *recorder
	client   *memserver.Client
	program  *program
	options  []holdfast.RunOption

	// running ends when the process is told to stop, and crashed is closed at its crash.
	running context.Context
	cancel  context.CancelFunc
	crashed chan struct{}

	mu sync.Mutex
	// thawed is set during a freeze, and closed at its end.
	thawed   chan struct{}
	downtime time.Duration
}

func (s *simulation) newProcess(name string, place int, client *memserver.Client) *process {
	p := &process{name: name, recorder: s.recorder, client: client, crashed: make(chan struct{}), downtime: restartDelay}
	p.running, p.cancel = context.WithCancel(context.Background())
	p.program = wire(s, p)
	client.Intercept(func(call memserver.Call) memserver.Fate { return s.faults.fate(p, call) })

	var components []string
	for _, node := range s.plan.Workers[place].Components {
		components = append(components, p.program.components[node]...)
	}
	settings := s.plan.Settings
	p.options = []holdfast.RunOption{
		holdfast.Components(components...),
		holdfast.MaxWorkers(settings.MaxActive),
		holdfast.Lease(settings.Lease),
		holdfast.Timeout(settings.Timeout),
		holdfast.MaxPending(settings.MaxPending),
		holdfast.Retry(retryPolicy),
		holdfast.TolerateDeadLetters(math.MaxInt),
		holdfast.Logger(slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: withoutTime}))),
		func(c *engine.Config) {
			c.Crash = p.crashed
			c.HandlerCost = func(bolt string) time.Duration { return p.program.costs[bolt] }
		},
	}
	return p
}

// run returns when the process has ended.
func (p *process) run() model.Process {
	err := p.program.topology.Run(p.running, p.client, p.options...)
	result := model.Process{Name: p.name, Outcome: outcomeOf(err)}
	if err != nil {
		result.Error = err.Error()
	}
	if wake.IsClosed(p.crashed) {
		result.Outcome = model.Crashed
	}
	p.crash(0) // Whatever is left of the process ends with it.
	p.cancel()
	return result
}

func outcomeOf(err error) model.Outcome {
	switch {
	case errors.Is(err, replay.ErrRolledBack):
		return model.NamedLoss
	case errors.Is(err, holdfast.ErrDrainTimeout), errors.Is(err, replay.ErrFenced), errors.Is(err, holdfast.ErrRunning):
		return model.GaveUp
	case err == nil, errors.Is(err, holdfast.ErrInterrupted):
		return model.Clean
	}
	return model.Broke
}

func (p *process) isReady() bool { return wake.IsClosed(p.program.topology.Ready()) }

// stop drains the process, as a signal would. Its place then stays empty for some time.
func (p *process) stop(downtime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.downtime = max(p.downtime, downtime)
	p.cancel()
}

// crash kills the process. Its place then stays empty for some time.
func (p *process) crash(downtime time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wake.IsClosed(p.crashed) {
		return
	}
	p.downtime = max(p.downtime, downtime)
	p.client.Kill()
	close(p.crashed)
}

// freeze suspends the process for some time, unless it is frozen already.
func (p *process) freeze(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.thawed != nil {
		return
	}
	p.thawed = make(chan struct{})
	p.client.Freeze()
	time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.client.Thaw()
		close(p.thawed)
		p.thawed = nil
	})
}

// awake waits while the process is frozen, and fails once it has crashed.
func (p *process) awake() error {
	p.mu.Lock()
	thawed := p.thawed
	p.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-p.crashed:
		}
	}
	if wake.IsClosed(p.crashed) {
		return errCrashed
	}
	return nil
}

// record adds an event to the history, unless the process has crashed.
func (p *process) record(kind model.EventKind, node plan.Node, t plan.Tuple) {
	if !wake.IsClosed(p.crashed) {
		p.recorder.event(p.name, model.Event{Kind: kind, Node: node.Index, Tuple: t})
	}
}

// Write takes a line of the engine's log.
func (p *process) Write(line []byte) (int, error) {
	if !wake.IsClosed(p.crashed) {
		p.recorder.logf("%s %s", p.name, bytes.TrimSpace(line))
	}
	return len(line), nil
}

func withoutTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey || attr.Key == "topology" {
		return slog.Attr{}
	}
	return attr
}
