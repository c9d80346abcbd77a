package engine

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/placement"
	"github.com/holdfast/holdfast/internal/remote"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/transport"
)

// catchUpTimeout is how long a frame waits for the view that its sender had.
const catchUpTimeout = time.Second

// appliedView is the view that this worker goes by, which may be behind the group's.
// Only routing sets it. It is read for each frame, and so takes no lock.
type appliedView struct {
	current atomic.Pointer[replaceableView]
}

type replaceableView struct {
	view     *group.View
	replaced chan struct{}
}

func newAppliedView() *appliedView {
	a := new(appliedView)
	a.current.Store(&replaceableView{new(group.View), make(chan struct{})})
	return a
}

// get returns the view, and a channel that is closed when the worker goes by another.
func (a *appliedView) get() (*group.View, <-chan struct{}) {
	current := a.current.Load()
	return current.view, current.replaced
}

func (a *appliedView) set(view *group.View) {
	before := a.current.Swap(&replaceableView{view, make(chan struct{})})
	close(before.replaced)
}

// routing makes the worker go by each new view: where its tuples go, and what its sources may deliver.
// It is safe for concurrent use.
type routing struct {
	group      *group.Group
	components *components
	worker     *worker.Worker
	applied    *appliedView
	links      *links
	probation  *probationer
	losses     *losses
	floors     *floorExchange

	// mu lets one view be applied at a time, and none once closed is set.
	mu     sync.Mutex
	closed bool
}

// catchUp applies the group's latest view, and returns it.
func (r *routing) catchUp() *group.View {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, _ := r.applied.get()
	view, _ := r.group.View()
	if view == before || r.closed {
		return view
	}
	// The probation comes first, since what the links of a dead worker held is suspect.
	r.probation.follow(view)
	r.losses.stopFor(view.Loss)
	if view.Layout != before.Layout {
		r.floors.follow(view)
		r.links.route(before, view)
	}
	r.pause(view)
	r.applied.set(view)
	return view
}

// close ends the links to the other workers, once the tasks and the helpers have ended.
func (r *routing) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.links.close()
}

func (r *routing) pause(view *group.View) {
	pause := placement.PauseFor(view, r.group.Self, r.components.boltNames())
	for _, bolt := range pause.Unstaffed {
		r.worker.Warn(bolt, "messages wait for a worker that runs the bolt")
	}
	for _, s := range r.components.sources {
		if r.components.isSpout(s) {
			s.Pause(pause.Spouts)
		} else {
			s.Pause(pause.Bolts)
		}
	}
}

// links connects the bolts' routers to the other workers. It is opened only in a run that can be shared.
type links struct {
	components *components
	applied    *appliedView
	// group is set before opened is closed.
	group  *group.Group
	opened chan struct{}
}

func (l *links) open(w *worker.Worker, g *group.Group) {
	l.group = g
	env := remote.Env{Worker: w, Hub: g.Hub, Admits: l.admits, Labels: w.Labels}
	for _, b := range l.components.Bolts {
		b.Router().Open(env)
	}
	close(l.opened)
}

// route has the routers follow a new layout, and drops the links of the workers that have gone.
func (l *links) route(before, view *group.View) {
	if l.group == nil {
		return
	}
	for _, b := range l.components.Bolts {
		b.Number(placement.NumberTasks(view, l.group.Self, b.Name()))
		b.Router().Route(view)
	}
	isMember := view.Member(l.group.Self) != nil
	l.group.Hub.Retain(func(id group.ID, hasLinks bool) bool {
		mayBeJoining := hasLinks && before.Member(id) == nil
		return mayBeJoining || isMember && view.Member(id) != nil
	})
}

// accept takes a link from another worker. Its name is a bolt and a task.
func (l *links) accept(in *transport.Inlet, name string) transport.Receiver {
	select {
	case <-l.opened:
	case <-in.Done():
		return nil
	}
	bolt, number, _ := strings.Cut(name, " ")
	i := slices.IndexFunc(l.components.Bolts, func(b Bolt) bool { return b.Name() == bolt })
	if i < 0 || !l.components.runsHere(bolt) {
		return nil
	}
	b := l.components.Bolts[i]
	task, err := strconv.Atoi(number)
	if err != nil || task < flow.NoTask || task >= b.Tasks() {
		return nil
	}
	return b.Router().Accept(in, task)
}

// admits waits until this worker has caught up with a sender's layout, and reports whether both are members.
func (l *links) admits(in *transport.Inlet, layout uint64) bool {
	var deadline <-chan time.Time
	for {
		view, replaced := l.applied.get()
		if view.Layout >= layout {
			return view.Member(in.From()) != nil && view.Member(l.group.Self) != nil
		}
		l.group.Refresh()
		if deadline == nil {
			deadline = time.After(catchUpTimeout)
		}
		select {
		case <-replaced:
		case <-deadline:
			return false
		case <-in.Done():
			return false
		}
	}
}

func (l *links) close() {
	if l.group == nil {
		return
	}
	for _, b := range l.components.Bolts {
		b.Router().Close()
	}
}
