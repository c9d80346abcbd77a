package engine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// files returns the paths that the bolts write, but for standard output.
func (g Graph) files() (paths []string) {
	for _, b := range g.Bolts {
		paths = append(paths, b.Traits().Files...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "-" })
}

// checkFiles refuses to write over an input.
func (g Graph) checkFiles() error {
	for _, b := range g.Bolts {
		for _, path := range b.Traits().Files {
			written, err := os.Stat(path)
			if err != nil {
				continue // then it is no input, and the bolt reports anything worse
			}
			for _, s := range g.Spouts {
				for _, input := range s.Input().Files {
					if read, err := os.Stat(input); err == nil && os.SameFile(read, written) {
						return fmt.Errorf("bolt %s writes %s, which spout %s reads: choose another output", b.Name(), path, s.Name())
					}
				}
			}
		}
	}
	return nil
}

// outputs names the files of a bounded run, for its entry in the store.
func (r *Run) outputs() (names []string) {
	host, _ := os.Hostname() // without one, the paths must do
	for _, path := range r.graph.files() {
		if absolute, err := filepath.Abs(path); err == nil && r.graph.bounded() {
			names = append(names, host+":"+absolute)
		}
	}
	slices.Sort(names)
	return names
}

// outputsRemain reports whether the files that this run would append to are the
// ones that hold the earlier part of its results.
func (r *Run) outputsRemain(earlier journal.Run) bool {
	// Others' are among them if the run has had several workers.
	ours := r.outputs()
	same := slices.Equal(union(earlier.Outputs, ours), earlier.Outputs) && (len(ours) > 0 || len(earlier.Outputs) == 0 || len(r.config.Components) > 0)
	return same && r.graph.filesExist()
}

func (g Graph) filesExist() bool {
	return !slices.ContainsFunc(g.files(), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// takeOverOutputs tells the unfinished runs on other inputs that their files are
// about to be replaced, so that they start over rather than append.
func (r *Run) takeOverOutputs(ctx context.Context, stored []string) error {
	ours := r.outputs()
	for _, name := range stored {
		if len(ours) == 0 || name == r.name || strings.Contains(name, "/") {
			continue
		}
		partition := replay.Partition{Topology: r.graph.Name, Name: name}
		other, _, err := journal.LoadRun(ctx, journal.Reader{Store: r.store, Partition: partition})
		if err != nil {
			return err
		}
		if !overlap(other.Outputs, ours) {
			continue
		}
		log, err := journal.Claim(ctx, r.store, partition, r.worker.Warner(r.graph.Name))
		if other.Outputs = nil; err == nil {
			err = log.SaveRun(ctx, other)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
