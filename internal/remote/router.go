package remote

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/transport"
	"github.com/holdfast/holdfast/tuple"
)

// Env is what the links need of their worker.
type Env struct {
	Worker *worker.Worker
	Hub    *transport.Hub
	// Admits waits until this worker has caught up with a sender's layout, and reports whether the sender is a member.
	Admits func(from *transport.Inlet, layout uint64) bool
	// Labels has the sources that name their messages by position.
	Labels map[string]func(partition string, position uint64) string
}

// Partitions describes the state of a bolt.
type Partitions struct {
	Count int
	// Hash is a func(T) uint64, where T is the input type. It returns the hash of a value's key.
	Hash any
	// Holds reports whether this worker is ready for a partition's tuples.
	Holds func(partition int) bool
	// Jam keeps the bolt's tasks from taking tuples, or lets them again.
	Jam func(jammed bool)
	// AwaitAnswer returns when the tuples that the tasks have put off may be worth another try.
	AwaitAnswer func(context.Context)
}

// target is the bolt that a link leads to, as both its ends see it.
type target struct {
	name      string
	queue     *flow.Queue
	valueType reflect.Type
	codec     codec.Codec
	env       Env

	// These follow the latest plan. The layout is that of its view.
	local  atomic.Bool
	layout atomic.Uint64
	window atomic.Int64
}

// notePace hears the pace of the bolt on another worker, and whether that has just settled tuples. The senders here
// size their batches by the pace of this worker's tasks, which never measure one if all the keys belong elsewhere.
func (t *target) notePace(perTuple time.Duration, measured bool) {
	if !t.local.Load() {
		t.queue.SetPace(perTuple)
		return
	}
	if queued, _ := t.queue.Size(); measured && queued == 0 {
		t.queue.Observe(1, perTuple, 0)
	}
}

// Router is the ways into one bolt from this worker, and from others to its tasks here.
// The engine calls Open, then Route and Sweep from one goroutine, and then Close.
type Router struct {
	bolt    target
	input   *flow.Output
	planner planner
	// unsendable says why the bolt's input cannot be encoded.
	unsendable error
	rerouter   *rerouter // nil unless the bolt is stateful

	mu sync.Mutex
	// live has the lanes that plans may use, and all also those to workers that are gone.
	live map[address]*outbound
	all  []*outbound
	// routes has the current table last, and before it those that a sender may still be using.
	routes []route
}

// route is a table, with the lanes in it that lead elsewhere.
type route struct {
	table *flow.Table
	lanes []*outbound
}

// New returns the router of a bolt, given its queue and any of the outputs that it reads.
// Grouped says that some of its input is not shuffled.
func New(bolt string, queue *flow.Queue, input *flow.Output, grouped bool) *Router {
	values, err := codec.For(input.Type())
	return &Router{
		bolt:       target{name: bolt, queue: queue, valueType: input.Type(), codec: values},
		input:      input,
		planner:    planner{bolt: bolt, grouped: grouped, sendable: err == nil},
		unsendable: err,
		live:       map[address]*outbound{},
	}
}

// Partition makes the router that of a stateful bolt. It comes before Open.
func (r *Router) Partition(partitions Partitions) {
	r.planner.partitions = partitions.Count
	hash := r.input.ByPointer(partitions.Hash)
	r.rerouter = &rerouter{bolt: &r.bolt, partitions: partitions, hash: hash, waiting: r.input.NewQueue(1)}
}

// Schema describes the bolt's input. It is nil if that cannot be sent, and err says
// why, unless the tuples can stay on this worker, which runs the bolt if here is set.
func (r *Router) Schema(here bool) (schema map[string]string, err error) {
	if r.unsendable != nil && (r.planner.grouped || !here) {
		const format = "the input of bolt %s would have to be sent between workers, but %w"
		return nil, fmt.Errorf(format, r.bolt.name, r.unsendable)
	}
	return r.bolt.codec.Schema, nil
}

// Open readies the router for a group.
func (r *Router) Open(env Env) {
	r.bolt.env = env
	r.planner.self = env.Hub.Self
}

// Start has the tuples of a stateful bolt rerouted until alive ends. That needs no group.
func (r *Router) Start(alive context.Context) {
	if r.rerouter != nil {
		go r.rerouter.run(alive)
	}
}

// Route makes the bolt's senders go by a view.
func (r *Router) Route(view *group.View) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bolt.layout.Store(view.Layout)
	r.abandonGone(view)
	plan := r.planner.plan(view)
	r.bolt.local.Store(plan.local)
	r.bolt.window.Store(int64(plan.window))

	var next route
	lanesTo := func(addresses []address) (lanes []flow.Lane) {
		for _, to := range addresses {
			if to.worker == r.planner.self {
				lanes = append(lanes, r.bolt.queue.Lane(to.task))
				continue
			}
			o := r.outboundTo(to, view)
			next.lanes = append(next.lanes, o)
			lanes = append(lanes, o.queue.Lane(0))
		}
		return lanes
	}
	next.table = flow.NewTable(lanesTo(plan.tasks), lanesTo(plan.shuffle), plan.partitions)
	r.routes = append(r.routes, next)
	r.bolt.queue.Route(next.table)
}

// outboundTo returns the lane to an address, which it starts if need be.
func (r *Router) outboundTo(to address, view *group.View) *outbound {
	if o := r.live[to]; o != nil {
		return o
	}
	o := newOutbound(&r.bolt, to, r.input.NewQueue(1))
	if m := view.Member(to.worker); m != nil {
		o.workerName = m.Name
	} else {
		o.abandon(o.lost(errors.New("no worker runs the bolt")))
	}
	r.live[to] = o
	r.all = append(r.all, o)
	go o.run()
	return o
}

// abandonGone fails what has been sent to workers that are no longer members.
// If this worker is not, that is all of them.
func (r *Router) abandonGone(view *group.View) {
	isMember := view.Member(r.planner.self) != nil
	for to, o := range r.live {
		if to == (address{}) || isMember && view.Member(to.worker) != nil {
			continue
		}
		failure := o.lost(errors.New("the worker has left the group"))
		if slices.Contains(view.Crashed, to.worker) {
			failure.Cause = tuple.Crashed
			failure.Err = errors.New("the worker has died")
		}
		o.abandon(failure)
		delete(r.live, to)
	}
}

func (r *Router) current() route { return r.routes[len(r.routes)-1] }

// Sweep ends the lanes that nothing will use again.
func (r *Router) Sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.routes) == 0 {
		return
	}
	current := r.current().table
	r.routes = slices.DeleteFunc(r.routes, func(old route) bool { return old.table != current && !old.table.InUse() })
	used := map[*outbound]bool{}
	for _, route := range r.routes {
		for _, o := range route.lanes {
			used[o] = true
		}
	}
	r.all = slices.DeleteFunc(r.all, func(o *outbound) bool {
		if used[o] || !o.idle() {
			return false
		}
		close(o.stop)
		if r.live[o.to] == o {
			delete(r.live, o.to)
		}
		return true
	})
}

// Uses reports, as of the last sweep, whether tuples are being routed to a worker,
// and whether any are there or may yet be sent.
func (r *Router) Uses(worker group.ID) (routed, owed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.all {
		if o.to.worker == worker {
			current := slices.Contains(r.current().lanes, o)
			routed = routed || current
			owed = owed || !current || !o.idle()
		}
	}
	return routed, owed
}

func (r *Router) outbounds() []*outbound {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

// Accept returns the receiver of a link, or nil if it is refused.
// The task must be one that this worker has, or [flow.NoTask].
func (r *Router) Accept(inlet *transport.Inlet, task int) transport.Receiver {
	if r.unsendable != nil {
		return nil
	}
	in := &inbound{bolt: &r.bolt, inlet: inlet, lane: r.bolt.queue.Lane(task)}
	in.decoder = decoder{codec: r.bolt.codec, batch: r.input.NewBatch()}
	tags, err := r.bolt.env.Worker.Trees.Register(in)
	if err != nil {
		return nil
	}
	in.tags = tags
	return in
}

// Reroute takes a tuple from a task that does not hold its partition, or cannot decide on it yet. It never
// waits, or two workers that reroute to each other could wait for ever.
func (r *Router) Reroute(from *batch.Batch, i int) { r.rerouter.waiting.Lane(0).Push(from.Single(i)) }

// ByLink begins the place of a tuple that is at another worker, or on its way there.
const ByLink = "by the link to "

const untilRerouted = "until its partition has moved, or has heard from the others"

// Locate calls found for each tuple that is at another worker or on its way.
func (r *Router) Locate(found func(root tuple.Root, where string)) {
	if r.rerouter != nil {
		r.rerouter.waiting.Census(func(root tuple.Root, _, _ int) { found(root, untilRerouted) })
	}
	for _, o := range r.outbounds() {
		where := ByLink + o.workerName
		o.census(func(root tuple.Root) { found(root, where) })
	}
}

// Close fails all that the lanes hold, and ends them.
func (r *Router) Close() {
	if r.rerouter != nil {
		r.rerouter.waiting.Close()
	}
	for _, o := range r.outbounds() {
		o.queue.Close()
		o.abandon(&tuple.Failure{Cause: tuple.Lost, Component: r.bolt.name})
		close(o.stop)
	}
}
