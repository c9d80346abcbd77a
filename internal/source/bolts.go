package source

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/lifecycle"
)

// This file has the sources that a bolt emits into. Any output may need one, so they have no code for each type.

// hooksPartition is the name of the one partition that each worker has for what hooks emit. It is stored.
const hooksPartition = "hooks"

// NewFed returns the source of one output of a stateful bolt. Its input is the
// outboxes of the state's partitions, in which a value's position is its number, from 1.
func NewFed(output *flow.Output, partitions int, timed bool) (*Source, error) {
	input := core.Input{Positions: true, Fed: true, Timed: timed}
	for i := range partitions {
		input.Partitions = append(input.Partitions, strconv.Itoa(i))
	}
	values, err := newBoxed(output.Type())
	if err != nil {
		return nil, err
	}
	return values.newSource(output, input), nil
}

// Hooks is the way from a bolt's hooks into a source. A hook has no tuple to anchor
// to, and this way its values are replayed all the same. It is safe for concurrent use.
type Hooks struct {
	source *Source
	values *boxed
	// buffers has what values are encoded in, as pointers to slices.
	buffers sync.Pool
	// emitted counts the emits, and synced how many of them are known to be stored.
	emitted, synced atomic.Int64
}

// NewForHooks returns the source of what a bolt's hooks emit to one output, and the way into it.
func NewForHooks(output *flow.Output) (*Source, *Hooks, error) {
	values, err := newBoxed(output.Type())
	if err != nil {
		return nil, nil, err
	}
	h := &Hooks{values: values}
	h.source = values.newSource(output, core.Input{Partitions: []string{hooksPartition}, Each: true})
	h.buffers.New = func() any { return new([]byte) }
	return h.source, h, nil
}

// Emit waits for room, and makes a message of the value that v points to. Until ctx ends, it outlasts the loss
// of the worker's own partition. The tuples that the value might stand for are then lost too, and replayed.
func (h *Hooks) Emit(ctx context.Context, v any) error {
	defer h.emitted.Add(1)
	for tried := (*port)(nil); ; {
		home := h.home(ctx)
		if home == nil || home == tried {
			return core.ErrStopped
		}
		err := h.add(home.intake, v)
		if !errors.Is(err, core.ErrStopped) {
			return err
		}
		tried = home
	}
}

func (h *Hooks) add(in *intake, v any) error {
	var m arrival
	if !h.values.codec.Plain {
		buffer := h.buffers.Get().(*[]byte)
		defer h.buffers.Put(buffer)
		err := core.Protect(func() (err error) {
			*buffer, err = h.values.codec.Pack((*buffer)[:0], v)
			return err
		})
		if err == nil {
			_, err = in.addEncoded(context.Background(), &m, *buffer)
		}
		return err
	}
	bytes, err := h.values.weigh(v)
	if err != nil {
		return err
	}
	column, err := in.begin(context.Background(), &m)
	if err != nil {
		return err
	}
	column.Add(v)
	in.commit(&m, bytes)
	return nil
}

// Sync returns once all that has been emitted is in the store.
func (h *Hooks) Sync(ctx context.Context) error {
	emitted := h.emitted.Load()
	if h.synced.Load() >= emitted {
		return nil
	}
	home := h.home(ctx)
	if home == nil {
		return core.ErrStopped
	}
	if err := home.Sync(ctx); err != nil {
		return err
	}
	h.synced.Store(emitted)
	return nil
}

// home returns the worker's own partition, and waits while that is being moved. It returns nil if ctx ends first.
func (h *Hooks) home(ctx context.Context) *port {
	var changed <-chan struct{}
	for {
		if held := h.source.held(); len(held) > 0 && !held[0].orphan && held[0].state.phase.load() != lifecycle.Lost {
			return held[0].reader.port
		}
		// The first time round it only begins to listen, and then looks again.
		if changed != nil && !awaitAll(ctx, changed) {
			return nil
		}
		changed = h.source.nextChange()
	}
}
