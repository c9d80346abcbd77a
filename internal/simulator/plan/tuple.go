package plan

import "time"

// Ordinary keys are not negative. No result is checked for the other two.
const (
	// PoisonKey is the key of poison messages. How often their tuples reach a bolt is left to chance.
	PoisonKey = -1
	// ClosingKey is the key of the message that ends a partition, and is so late that all windows close.
	ClosingKey = -2
)

const (
	maxValue = 1 << 20
	// pathMultiplier is that of Fibonacci hashing, and spreads bits well.
	pathMultiplier = 0x9e3779b97f4a7c15
)

// Tuple is the one type of all streams, so that any bolt can read any other.
type Tuple struct {
	// Message is the number of the spout's message, or zero for a result that has many.
	Message int
	// Path tells the tuple from others. It depends on the nodes that the tuple has come through.
	Path uint64
	Key  int
	// Drift is what a [Lookup] has added to the key. The model knows nothing of it.
	Drift int
	// Value is random, so that a sum is wrong if one tuple is missing or repeated.
	Value int64
	// At is the event time.
	At time.Duration
	// Version is set for a running total, of which only the latest counts.
	Version int64
}

// Ordinary reports whether the results of a tuple are checked.
func (t Tuple) Ordinary() bool { return t.Key >= 0 }

// Step returns what a node that treats each tuple by itself emits for one, and what it sends to its side output.
func (p *Plan) Step(n Node, t Tuple) (main, side []Tuple) {
	path := mix(t.Path, uint64(n.Index))
	luck := path >> 33
	if n.Form != Filter { // A filter cannot change a tuple.
		t.Path = path
	}
	switch {
	case !t.Ordinary():
	case n.Form == Map:
		t.Key = int(luck) % p.Keys
	case n.Form == Filter && luck%4 == 0:
		return nil, nil
	case n.Form == Divert && luck%3 == 0:
		return nil, []Tuple{t}
	case n.Form == Split:
		other := t
		other.Path++
		other.Key = (t.Key + 1) % p.Keys
		return []Tuple{t, other, t}[:luck%4], nil
	}
	return []Tuple{t}, nil
}

// Total returns the tuple that stands for the sum of a key in a window. A [Sum] has no bounds.
func (n Node) Total(key int, start, end time.Duration, sum int64) Tuple {
	path := mix(mix(mix(uint64(n.Index), uint64(key)), uint64(start)), uint64(end))
	return Tuple{Path: path, Key: key, Value: sum, At: end - 1}
}

// Joined returns the tuple that stands for a pair in the window with an end. The right tuple may be zero.
func (n Node) Joined(left, right Tuple, end time.Duration) Tuple {
	return Tuple{
		Path:  mix(mix(left.Path, right.Path), uint64(n.Index)),
		Key:   left.Key,
		Value: (3*left.Value + right.Value) % maxValue,
		At:    end - 1,
	}
}

func mix(a, b uint64) uint64 {
	sum := (a ^ a>>29 + b + 1) * pathMultiplier
	return sum ^ sum>>31
}
