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
	return manifest
}

// save stores the state of the run, with its manifest.
func (r *Run) save(ctx context.Context, run journal.Run) error {
	run.Manifest, run.Outputs = r.manifest(), r.outputs()
	return r.log.SaveRun(ctx, run)
}

// checkManifest refuses a change that would strand or misread stored messages.
// Any change is fine for a source that has none.
func (r *Run) checkManifest(ctx context.Context, earlier journal.Run, config source.Config) error {
	manifest := r.manifest()
	for _, name := range slices.Sorted(maps.Keys(earlier.Manifest)) {
		change := misfit(earlier.Manifest[name], manifest[name])
		if change == "" {
			continue
		}
		for _, partition := range config.Stored {
			if !strings.HasPrefix(partition, config.Run+"/"+name+"/") {
				continue
			}
			keys, err := journal.Reader{Store: r.store, Partition: replay.Partition{Topology: config.Topology, Name: partition}}.Keys(ctx)
			if err != nil {
				return err
			}
			if len(keys) > 0 {
				return fmt.Errorf("%w: %s has pending messages or dead letters, and %s. Undo the change, or run the earlier "+
					"version until they are completed or discarded, or drop them with --fresh (holdfast.Fresh)", ErrIncompatible, name, change)
			}
		}
	}
	return nil
}

// misfit says why what was stored under one schema cannot be read under another.
func misfit(stored, current map[string]string) string {
	if current == nil {
		return "is now renamed, removed, or without replay"
	}
	for _, path := range slices.Sorted(maps.Keys(stored)) {
		if kind, ok := current[path]; !ok {
			return fmt.Sprintf("their %s is now renamed or removed", path)
		} else if kind != stored[path] {
			return fmt.Sprintf("their %s is stored as %s and now read as %s", path, stored[path], kind)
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
