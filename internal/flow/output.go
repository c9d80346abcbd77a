package flow

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/batch"
	"github.com/holdfast/holdfast/internal/codec"
)

// Output is one output of a component, with its subscribers. [NewOutput] makes one.
// Subscribe all bolts before making the first outlets.
type Output struct {
	name   string
	routes []route

	valueType reflect.Type
	// column is empty, and makes the output's batches.
	column batch.Values
	sizer
	byPointer func(hash any) func(v any) uint64
}

// sizer weighs what the values of an output point to. See [codec.SplitSizer].
type sizer struct {
	strings codec.Strings
	size    func(v any) int
}

// route is one subscription.
type route struct {
	bolt     string
	queue    *Queue
	grouping Grouping
	// hashAt is the grouping's hash, if it has one, for a pointer to a value.
	hashAt func(v any) uint64
	// id is mixed into the ids of the route's edges. It comes from names, so
	// that idempotency keys outlive a change elsewhere in the topology.
	id uint64
}

func newOutput(name string, t reflect.Type, column batch.Values, byPointer func(any) func(any) uint64) *Output {
	o := &Output{name: name, valueType: t, column: column, byPointer: byPointer}
	o.strings, o.size = codec.SplitSizer(t)
	return o
}

// Name returns the output's name.
func (o *Output) Name() string { return o.name }

// Type returns the type of the output's values.
func (o *Output) Type() reflect.Type { return o.valueType }

// NewBatch returns an empty batch for the output's values.
func (o *Output) NewBatch() *batch.Batch { return o.column.NewBatch() }

// NewQueue returns the queue of a bolt that reads such values, and has a number of tasks.
func (o *Output) NewQueue(tasks int) *Queue { return newQueue(tasks, o.column) }

// ByPointer turns a func(T) uint64 for the output's values into a function that takes a *T.
func (o *Output) ByPointer(hash any) func(v any) uint64 { return o.byPointer(hash) }

// Subscribe sends the output to a bolt's queue. It returns the destination from which the edges to that are derived.
func (o *Output) Subscribe(bolt string, queue *Queue, grouping Grouping) (id uint64) {
	nth := 0
	for _, r := range o.routes {
		if r.bolt == bolt {
			nth++
		}
	}
	r := route{bolt: bolt, queue: queue, grouping: grouping}
	r.id = xxh3.HashString(fmt.Sprintf("%q %q %d", o.name, bolt, nth))
	if grouping.hash != nil {
		r.hashAt = o.byPointer(grouping.hash)
	}
	o.routes = append(o.routes, r)
	return r.id
}

// Subscribed reports whether any bolt reads the output.
func (o *Output) Subscribed() bool { return len(o.routes) > 0 }

// Direct reports whether any bolt expects senders to name a task.
func (o *Output) Direct() bool {
	return slices.ContainsFunc(o.routes, func(r route) bool { return r.grouping.spread == namedTask })
}

// TuplesIn returns how many tuples the slowest subscriber does in d.
func (o *Output) TuplesIn(d time.Duration) int {
	tuples := math.MaxInt32
	for _, r := range o.routes {
		tasks := time.Duration(r.queue.routing.current().tasks)
		tuples = min(tuples, r.queue.pace.TuplesIn(d*tasks, math.MaxInt32))
	}
	return tuples
}

// destination names one of the copies that an emit sends along a route.
func (r *route) destination(nth int) uint64 { return r.id + uint64(nth)*(r.id|1) }
