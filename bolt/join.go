package bolt

import (
	"time"

	"github.com/holdfast/holdfast/internal/core"
)

// Either is a value of one of the two streams of a join. holdfast.Join makes them.
type Either[L, R any] struct {
	Left    L
	Right   R
	IsRight bool
}

// Joined is a left and a right value with the same key, in the same window.
type Joined[K comparable, L, R any] struct {
	Key   K
	Left  L
	Right R
	// Matched is false, and Right is zero, for a left value that [LeftJoin] found no partner for.
	Matched bool
	Start   time.Time `cbor:",omitzero"`
	End     time.Time `cbor:",omitzero"`
}

// InnerJoin returns a stateful bolt for holdfast.Join. When a window closes, it emits
// each pair of a left and a right value with the same key. Until then it stores them all.
func InnerJoin[K comparable, L, R any](windows Windows, leftKey func(L) K, rightKey func(R) K) Bolt[Either[L, R], Joined[K, L, R]] {
	return join(windows, leftKey, rightKey, false)
}

// LeftJoin is [InnerJoin], and also emits each left value that has no partner.
func LeftJoin[K comparable, L, R any](windows Windows, leftKey func(L) K, rightKey func(R) K) Bolt[Either[L, R], Joined[K, L, R]] {
	return join(windows, leftKey, rightKey, true)
}

const joinKind = "Join"

type sides[L, R any] struct {
	Left  []L `cbor:"left,omitempty"`
	Right []R `cbor:"right,omitempty"`
}

func join[K comparable, L, R any](windows Windows, leftKey func(L) K, rightKey func(R) K, outer bool) Bolt[Either[L, R], Joined[K, L, R]] {
	key := func(v Either[L, R]) K {
		if v.IsRight {
			return rightKey(v.Right)
		}
		return leftKey(v.Left)
	}
	add := func(s sides[L, R], v Either[L, R]) sides[L, R] {
		if v.IsRight {
			return sides[L, R]{s.Left, append(s.Right, v.Right)}
		}
		return sides[L, R]{append(s.Left, v.Left), s.Right}
	}
	merge := func(a, b sides[L, R]) sides[L, R] {
		return sides[L, R]{append(a.Left, b.Left...), append(a.Right, b.Right...)}
	}
	emit := func(out core.Emitter[Joined[K, L, R]], r Result[K, sides[L, R]]) {
		for _, left := range r.Value.Left {
			pair := Joined[K, L, R]{Key: r.Key, Left: left, Matched: len(r.Value.Right) > 0, Start: r.Start, End: r.End}
			if outer && !pair.Matched {
				out.EmitTo(noTask, pair)
			}
			for _, pair.Right = range r.Value.Right {
				out.EmitTo(noTask, pair)
			}
		}
	}
	return windowed(windows, folding(joinKind, key, nil, add, merge, emit))
}
