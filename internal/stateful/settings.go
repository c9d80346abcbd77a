package stateful

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/codec"
	"github.com/holdfast/holdfast/internal/core"
)

// SpareCells is how many cells a task keeps for reuse. It is about as many as one commit has.
const SpareCells = 1 << 16

const (
	defaultMemoryBytes = 256 << 20
	// maxOverlap is how many sliding windows a value may be in.
	maxOverlap = 100_000
)

// The functions that take or return a bolt are called by code that is compiled for each type
// of bolt. If they were inlined there, they would be compiled as often.

// Opener makes the logic of one task. See [core.State].
type Opener = func(spec core.State, run core.Circumstances, out core.Outputs) (core.Logic, error)

// New returns a stateful bolt with the default settings. Key and hash are as in [core.State].
//
//go:noinline
func New(input reflect.Type, key, hash any, open Opener) *core.Bolt {
	return &core.Bolt{State: &core.State{
		Settings: core.Settings{Partitions: core.DefaultPartitions, MemoryBytes: defaultMemoryBytes},
		Hash:     hash,
		Key:      key,
		Identity: codec.HasherFor(input),
		Blind:    codec.Unhashed(input),
		Open:     open,
	}}
}

// with returns a changed copy of a bolt, or a refused one if the setting does not suit it. A bolt
// that is refused already keeps its first error. The setting is worded to fit the errors.
func with(b *core.Bolt, setting string, valid bool, change func(*core.State)) *core.Bolt {
	switch {
	case b != nil && b.Refused:
		return b
	case b == nil || b.State == nil:
		return core.Refusal(fmt.Errorf("it is not stateful, and cannot have %s", setting))
	case !valid:
		return core.Refusal(fmt.Errorf("it needs %s", setting))
	}
	changed := *b.State
	change(&changed)
	return &core.Bolt{State: &changed}
}

// WithPartitions returns a copy of a bolt with a number of partitions.
//
//go:noinline
func WithPartitions(b *core.Bolt, n int) *core.Bolt {
	valid := n >= 1 && n <= core.MaxPartitions
	return with(b, "a number of partitions from 1 to 1,024", valid, func(s *core.State) { s.Partitions = n })
}

// WithMemory returns a copy of a bolt with a limit on memory.
//
//go:noinline
func WithMemory(b *core.Bolt, bytes int) *core.Bolt {
	return with(b, "a limit on memory above zero", bytes > 0, func(s *core.State) { s.MemoryBytes = bytes })
}

// WithIdentity returns a copy of a bolt that recognises a replayed value by a text.
//
//go:noinline
func WithIdentity(b *core.Bolt, identity func(value any) string) *core.Bolt {
	return with(b, "an identity function", identity != nil, func(s *core.State) {
		s.Identity = func(value any) uint64 { return xxh3.HashString(identity(value)) }
		s.Blind = nil
	})
}

// WithKeyAsIdentity returns a copy of a bolt whose values are their own keys, and so need only one hash.
//
//go:noinline
func WithKeyAsIdentity(b *core.Bolt) *core.Bolt {
	return with(b, "its key as its identity", true, func(s *core.State) { s.Identity = nil })
}

// WithAtLeastOnce returns a copy of a bolt that applies replays too.
//
//go:noinline
func WithAtLeastOnce(b *core.Bolt) *core.Bolt {
	return with(b, "AtLeastOnce", true, func(s *core.State) { s.AtLeastOnce = true })
}

// WithEarly returns a copy of a bolt with results that are not final.
//
//go:noinline
func WithEarly(b *core.Bolt, every time.Duration) *core.Bolt {
	const setting = "an interval for early results from zero to ten years"
	return with(b, setting, every >= 0 && every <= core.MaxSpan, func(s *core.State) { s.Early = &every })
}

// WithLate returns a copy of a bolt with a side output for late values. The tag is a pointer,
// and emit is as [core.State] has it.
//
//go:noinline
func WithLate(b *core.Bolt, tag any, emit func(emitter, value any)) *core.Bolt {
	return with(b, "a side output for late values", !reflect.ValueOf(tag).IsNil(), func(s *core.State) {
		s.Late = emit
		s.LateTag = tag
	})
}

// WithWindows returns a copy of a bolt with windows.
//
//go:noinline
func WithWindows(b *core.Bolt, windows core.Windows) *core.Bolt {
	const setting = "windows of 1 value or more, or from a microsecond to ten years long, " +
		"that slide by at most their size and at least a 100,000th of it"
	if b != nil && b.State != nil && b.State.Windows != nil {
		return core.Refusal(errors.New("it has been given windows twice"))
	}
	return with(b, setting, validWindows(windows), func(s *core.State) { s.Windows = &windows })
}

func validWindows(w core.Windows) bool {
	if w.Count > 0 || validSpan(w.Gap) {
		return true
	}
	return validSpan(w.Size) && validSpan(w.Slide) && w.Slide <= w.Size && w.Size/w.Slide <= maxOverlap
}

func validSpan(d time.Duration) bool { return d >= time.Microsecond && d <= core.MaxSpan }
