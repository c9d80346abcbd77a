package state

import (
	"testing"
	"time"
)

func TestTheTasksOfABoltShareTheLimitsOfACommit(t *testing.T) {
	for _, c := range []struct {
		gathered gathered
		load     int
	}{
		{gathered{tasks: 1, calls: maxCalls - 1, cells: maxCells - 1, emits: maxEmits - 1, emitBytes: maxEmitBytes - 1}, 0},
		{gathered{tasks: 1, calls: maxCalls}, 1},
		{gathered{tasks: 2, cells: maxCells / 2}, 1},
		{gathered{tasks: 2, readBytes: maxReadBytes / 2}, 1},
		{gathered{tasks: 1, calls: maxColdCells, active: maxColdCells}, 1},
		{gathered{tasks: 1, calls: 2 * maxColdCells, active: maxColdCells}, 0},
		{gathered{tasks: 4, emits: maxEmits}, 4},
		{gathered{tasks: 1, emitBytes: 2 * maxEmitBytes}, 2},
	} {
		if load := c.gathered.load(); load != c.load {
			t.Errorf("%+v has the load %d, want %d", c.gathered, load, c.load)
		}
	}
}

func TestCommitsAreSpacedOnlyWhereTheSameCellsChangeAgainAndAgain(t *testing.T) {
	for name, c := range map[string]struct {
		calls, saved, bytes int
		pause               time.Duration
	}{
		"each call has a cell of its own": {calls: 1000, saved: 1000},
		"few calls were saved":            {calls: 1010, saved: 1000, pause: 10 * pausePerCell},
		"the cells are hot":               {calls: 1e6, saved: 1000, pause: 1000 * pausePerCell},
		"the cells are hot and large":     {calls: 1e6, saved: 1000, bytes: 1000 * cellBytes, pause: 2000 * pausePerCell},
		"very many cells are hot":         {calls: 1e6, saved: 1e5, pause: maxPause},
	} {
		g := gathered{tasks: 2, calls: c.calls}
		if pause := g.commit(c.saved, c.bytes); pause != c.pause || g != (gathered{tasks: 2}) {
			t.Errorf("%s: the pause is %v, want %v, and the counts are %+v", name, pause, c.pause, g)
		}
	}
}
