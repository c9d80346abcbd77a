package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/replay"
)

func (r *Run) manifest() map[string]map[string]string {
	manifest := map[string]map[string]string{}
	for _, s := range r.sources {
		if schema := s.Schema(); schema != nil {
			manifest[s.Name()] = schema
		}
	}
	for _, b := range r.states {
		manifest[b.Name()] = b.Schema()
	}
	return manifest
}

// save stores the state of the run, with its manifest.
func (r *Run) save(ctx context.Context, run journal.Run) error {
	if err := r.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.saving.Release(1)
	r.ended = slices.Compact(slices.Sorted(slices.Values(append(run.Ended, r.ended...))))
	run.Manifest, run.Outputs, run.Ended = r.manifest(), r.outputs(), r.ended
	return r.log.SaveRun(ctx, run)
}

// checkManifest refuses a change that would strand or misread what is stored.
// Any change is fine for a source or a state that has nothing.
func (r *Run) checkManifest(ctx context.Context, earlier journal.Run, config source.Config) error {
	manifest := r.manifest()
	for _, name := range slices.Sorted(maps.Keys(earlier.Manifest)) {
		change := misfit(earlier.Manifest[name], manifest[name])
		if change == "" {
			continue
		}
		bolt, isState := strings.CutSuffix(name, journal.StateMark)
		owner, _, _ := strings.Cut(name, "+")
		held, err := r.holds(ctx, config, name, "")
		if err == nil && !held && !isState {
			held, err = r.holds(ctx, config, owner+journal.StateMark, journal.Outbox(name))
		}
		switch {
		case err != nil:
			return err
		case held && isState:
			return fmt.Errorf("%w: bolt %s has state, and %s. Undo the change, or add the changed bolt under a new name "+
				"and keep the old one, or drop all that is stored with --fresh (holdfast.Fresh)", ErrIncompatible, bolt, change)
		case held:
			return fmt.Errorf("%w: %s has pending messages or dead letters, and %s. Undo the change, or run the earlier "+
				"version until they are completed or discarded, or drop them with --fresh (holdfast.Fresh)", ErrIncompatible, name, change)
		}
	}
	return nil
}

// holds reports whether any partition of a source or a state has an entry of a kind.
func (r *Run) holds(ctx context.Context, config source.Config, name string, kind journal.Kind) (held bool, err error) {
	for _, partition := range config.Stored {
		if !held && err == nil && strings.HasPrefix(partition, config.Run+"/"+name+"/") {
			held, err = journal.Reader{Store: r.store, Partition: replay.Partition{Topology: config.Topology, Name: partition}}.Holds(ctx, kind)
		}
	}
	return held, err
}

// misfit says why what was stored under one schema cannot be read under another.
func misfit(stored, current map[string]string) string {
	if current == nil {
		return "is now renamed, removed, or without replay"
	}
	for _, path := range slices.Sorted(maps.Keys(stored)) {
		if kind, ok := current[path]; !ok {
			return fmt.Sprintf("the stored %s is now renamed or removed", path)
		} else if kind != stored[path] {
			return fmt.Sprintf("the %s is stored as %s and now read as %s", path, stored[path], kind)
		}
	}
	return ""
}

// removeStrays deletes the run's partitions whose source is gone. Their manifest
// goes with this start, and a later source of the same name must not misread them.
// Either the run is starting over, or they were found to hold no messages.
func (r *Run) removeStrays(ctx context.Context, config source.Config, earlier journal.Run) error {
	manifest := r.manifest()
	for _, partition := range config.Stored {
		rest, ours := strings.CutPrefix(partition, config.Run+"/")
		name, _, _ := strings.Cut(rest, "/")
		if !ours || manifest[name] != nil || earlier.Manifest[name] == nil {
			continue
		}
		log, err := journal.Claim(ctx, r.store, replay.Partition{Topology: config.Topology, Name: partition}, r.worker.Warner(name))
		if err == nil {
			err = log.Clear(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
