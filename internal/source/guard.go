package source

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/core"
)

// guardInput makes a panic of the input's Label, Sections or Progress stop the run. They are
// called with locks held and on the engine's own goroutines, which a panic must not unwind.
func (s *shared) guardInput() {
	if label := s.input.Label; label != nil {
		s.input.Label = func(partition string, offset uint64) string {
			defer s.stopAtPanic("ID")
			return label(partition, offset)
		}
	}
	if progress := s.input.Progress; progress != nil {
		s.input.Progress = func() float64 {
			defer s.stopAtPanic("Progress")
			return progress()
		}
	}
	if sectionsOf := s.input.Sections; sectionsOf != nil {
		s.input.Sections = func(partition string) core.Sections {
			sections := func(uint64) (int, bool) { return 0, false }
			func() {
				defer s.stopAtPanic("Sections")
				sections = sectionsOf(partition)
			}()
			return s.guardSections(sections)
		}
	}
}

// guardSections returns sections that are not the last after a panic, so that no window closes on the strength of it.
func (s *shared) guardSections(sections core.Sections) core.Sections {
	if sections == nil {
		return nil
	}
	return func(offset uint64) (number int, last bool) {
		defer s.stopAtPanic("Sections")
		return sections(offset)
	}
}

// stopAtPanic must be deferred.
func (s *shared) stopAtPanic(function string) {
	if r := recover(); r != nil {
		s.worker.Fatal(fmt.Errorf("spout %s: its %s: %w", s.name, function, core.Panic(r)))
	}
}
