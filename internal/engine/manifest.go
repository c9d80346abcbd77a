package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/group"
	"github.com/holdfast/holdfast/internal/journal"
)

// inputMark follows a bolt's name in the manifest's entry for what it reads.
const inputMark = "#input"

// manifest has the schema of all that is stored or sent. What the hooks of a bolt emit is
// known only where that runs, so elsewhere it is taken from an earlier manifest.
func (r *Run) manifest(earlier map[string]map[string]string) map[string]map[string]string {
	manifest := map[string]map[string]string{"#run": {"input": map[bool]string{true: "bounded", false: "endless"}[r.graph.bounded()]}}
	for _, s := range r.sources {
		if schema := s.Schema(); schema != nil {
			manifest[s.Name()] = schema
		}
	}
	for _, b := range r.states {
		manifest[b.Name()] = b.Schema()
	}
	for _, b := range r.graph.Bolts {
		input, _ := b.Router().Schema(true) // a worker with an error shares nothing
		manifest[b.Name()+inputMark] = map[string]string{}
		maps.Copy(manifest[b.Name()+inputMark], input)
		for _, from := range b.Reads {
			manifest[b.Name()+inputMark]["stream from "+from] = "read"
		}
		for name, schema := range earlier {
			if !r.runsHere(b.Name()) && b.Traits().State == nil && componentOf(name) == b.Name() && !strings.Contains(name, "#") {
				manifest[name] = schema
			}
		}
	}
	return manifest
}

// checkManifest refuses a change that would strand or misread what is stored.
// Any change is fine for a source or a state that has nothing.
func (r *Run) checkManifest(ctx context.Context, earlier, manifest map[string]map[string]string, units []string) error {
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		change := misfit(earlier[name], manifest[name])
		if change == "" || strings.HasSuffix(name, inputMark) {
			continue
		}
		switch held, err := r.holds(ctx, units, name); {
		case err != nil:
			return err
		case held && strings.HasSuffix(name, journal.StateMark):
			return fmt.Errorf("%w: bolt %s has state, and %s. Undo the change, or add the changed bolt under a new name "+
				"and keep the old one, or drop all that is stored with --fresh (holdfast.Fresh)", ErrIncompatible, componentOf(name), change)
		case held:
			return fmt.Errorf("%w: %s has pending messages or dead letters, and %s. Undo the change, or run the earlier "+
				"version until they are completed or discarded, or drop them with --fresh (holdfast.Fresh)", ErrIncompatible, name, change)
		}
	}
	return nil
}

// holds reports whether anything is stored of a source, also in an outbox, or of a state, also in its outputs.
func (r *Run) holds(ctx context.Context, units []string, name string) (held bool, err error) {
	for i := 0; i < len(units) && !held && err == nil; i++ {
		switch set, _ := group.SplitUnit(units[i]); {
		case set == name, strings.HasSuffix(name, journal.StateMark) && componentOf(set) == componentOf(name):
			held, err = r.reader(units[i]).Holds(ctx, "")
		case set == componentOf(name)+journal.StateMark:
			held, err = r.reader(units[i]).Holds(ctx, journal.Outbox(name))
		}
	}
	return held, err
}

// misfit says why what was written under one schema cannot be read under another.
func misfit(written, current map[string]string) string {
	if current == nil {
		return "it is now renamed, removed, or without replay"
	}
	for _, path := range slices.Sorted(maps.Keys(written)) {
		if kind, ok := current[path]; !ok {
			return fmt.Sprintf("the stored %s is now renamed or removed, or this is an older version", path)
		} else if kind != written[path] {
			return fmt.Sprintf("the %s is stored as %s and now read as %s", path, written[path], kind)
		}
	}
	return ""
}

// componentOf returns the component that a source, a state, or one of their units belongs to.
func componentOf(name string) string {
	if i := strings.IndexAny(name, "+#/"); i >= 0 {
		return name[:i]
	}
	return name
}
