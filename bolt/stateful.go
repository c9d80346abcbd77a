package bolt

import (
	"reflect"
	"time"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/flow"
	"github.com/holdfast/holdfast/internal/stateful"
)

// newStateful returns a bolt with the default settings, whose tasks get their logic from open.
func newStateful[I, O any, K comparable](key func(I) K, open stateful.Opener) Bolt[I, O] {
	if key == nil {
		return typed[I, O](refused("its key function is nil"))
	}
	return typed[I, O](stateful.New(reflect.TypeFor[I](), key, codec.Hasher(key), open))
}

// Partitions sets how many partitions a stateful bolt's keys are spread over, from 1
// to 1,024. No more tasks than that, over all workers, can be busy. The default is
// 16. The number cannot change while the bolt has state.
func (b Bolt[I, O]) Partitions(n int) Bolt[I, O] {
	return typed[I, O](stateful.WithPartitions(untyped(b), n))
}

// Memory sets about how many bytes of a stateful bolt's state a worker keeps in memory.
// The keys that have been idle for longest are evicted, and come back from the store.
// The default is 256 MiB, which is a million small keys.
func (b Bolt[I, O]) Memory(bytes int) Bolt[I, O] {
	return typed[I, O](stateful.WithMemory(untyped(b), bytes))
}

// Identity sets how a stateful bolt recognises a replayed value, for where the bolts
// above add something that differs each time, such as a timestamp. By default it
// goes by the whole value. The identity needs to be distinct only within a message.
// Below nothing but [Map] and [Filter], a message counts once whatever its value is.
func (b Bolt[I, O]) Identity(identity func(I) string) Bolt[I, O] {
	var of func(value any) string
	if identity != nil {
		of = func(value any) string { return identity(*value.(*I)) }
	}
	return typed[I, O](stateful.WithIdentity(untyped(b), of))
}

// AtLeastOnce makes a stateful bolt apply replays too, and so keep no record of its
// tuples. Only such a bolt takes a tuple that is anchored to several messages.
func (b Bolt[I, O]) AtLeastOnce() Bolt[I, O] {
	return typed[I, O](stateful.WithAtLeastOnce(untyped(b)))
}

// Early makes an aggregate or a window also emit results that are not final: a
// change leads to one within the interval, and with zero at the next commit.
func (b Bolt[I, O]) Early(every time.Duration) Bolt[I, O] {
	return typed[I, O](stateful.WithEarly(untyped(b), every))
}

// Late sends the values that are too late for their window to a side output.
// Without one, their messages become dead letters.
func (b Bolt[I, O]) Late(side *Side[I]) Bolt[I, O] {
	emit := func(emitter, value any) { emitter.(*flow.Emitter[I]).Emit(noTask, value.(*I)) }
	return typed[I, O](stateful.WithLate(untyped(b), side, emit))
}
