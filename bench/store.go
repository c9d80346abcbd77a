package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/redisserver"
	"github.com/holdfast/holdfast/replay"
)

const topologyName = "bench"

// scratchStore is a new, empty store that is removed when it is closed.
type scratchStore struct {
	replay.Store
	address string
	// servers are the ids of the processes behind it, whose CPU time counts.
	servers []int
	remove  func()
}

// startStore starts a store of a kind. Redis has an append-only file, synced every second.
func startStore(ctx context.Context, kind string) (s scratchStore, err error) {
	address := kind
	switch s.remove = func() {}; kind {
	case "memory":
	case "file":
		if address, err = os.MkdirTemp("", "holdfast-bench-"); err != nil {
			return s, err
		}
		s.remove = func() { _ = os.RemoveAll(address) }
	case "redis":
		server, err := redisserver.Start("appendfsync everysec")
		if err != nil {
			return s, err
		}
		address, s.servers, s.remove = server.URL(), []int{server.PID()}, server.Close
	default:
		return s, fmt.Errorf("--store is %q, and must be memory, file or redis", kind)
	}
	s.address = address
	if s.Store, err = replay.Open(ctx, address); err != nil {
		s.remove()
	}
	return s, err
}

func (s scratchStore) close() {
	_ = s.Close() // it is being thrown away
	s.remove()
}

// checkEmpty makes sure that every message has been removed, and all of a state but its cells.
func (s scratchStore) checkEmpty(ctx context.Context) error {
	names, err := s.Partitions(ctx, topologyName)
	for _, name := range names {
		for entry, err := range s.Scan(ctx, replay.Partition{Topology: topologyName, Name: name}, "") {
			if err != nil {
				return err
			}
			if entry.Key != journal.HeadKey && strings.Contains(name, "/") && !journal.CellKind.Has(entry.Key) {
				return fmt.Errorf("entry %s of partition %s is still stored", entry.Key, name)
			}
		}
	}
	return err
}
