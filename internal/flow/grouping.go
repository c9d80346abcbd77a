package flow

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
)

// Grouping decides which tasks of a bolt get each tuple. The zero Grouping is
// the shuffle: whichever task is free takes the tuple.
type Grouping struct {
	spread spread
	// hash is a func(T) uint64, where T is the type of the values.
	hash any
	// key is set for [ByKey] and [ByPartition]. It is the func(T) K of whose result hash is the hash.
	key    any
	choose func(v any, tasks int) int
}

type spread uint8

const (
	anyTask spread = iota
	byKey
	byPartition
	byPartialKey
	firstTask
	namedTask
	allTasks
	chosenTask
)

// ByKey sends tuples with the same key to the same task. The hash is the codec.Hasher of the key function.
func ByKey(key, hash any) Grouping { return Grouping{spread: byKey, key: key, hash: hash} }

// ByPartition sends a tuple to the task that has the [Partition] of its hash.
func ByPartition(key, hash any) Grouping { return Grouping{spread: byPartition, key: key, hash: hash} }

// Partition returns which of n partitions a hash is in.
func Partition(hash uint64, n int) int { return scale(hash, n) }

// ByPartialKey gives each hash two tasks, and sends a tuple to the one that has been sent fewer.
func ByPartialKey(hash any) Grouping { return Grouping{spread: byPartialKey, hash: hash} }

// All sends every tuple to every task.
func All() Grouping { return Grouping{spread: allTasks} }

// Global sends every tuple to the first task.
func Global() Grouping { return Grouping{spread: firstTask} }

// Direct sends a tuple to the task that its sender names, modulo the number of tasks.
func Direct() Grouping { return Grouping{spread: namedTask} }

// Custom sends a tuple to the task that choose returns, given a pointer to its value.
func Custom(choose func(v any, tasks int) int) Grouping {
	return Grouping{spread: chosenTask, choose: choose}
}

// Shuffled reports whether any task may have a tuple.
func (g Grouping) Shuffled() bool { return g.spread == anyTask }

// Copies reports whether several tasks may get one tuple.
func (g Grouping) Copies() bool { return g.spread == allTasks }

// needsPointer reports whether the grouping is one that only [Outlets.Emit] carries out.
func (g *Grouping) needsPointer() bool { return g.spread == allTasks || g.spread == chosenTask }

// NoTask is the task of an emit that names none.
const NoTask = -1

// lanes returns the lanes of a table that get the value that v points to, from lo up to hi.
// It panics if the user's function does, or names no task.
func (r *route) lanes(t *Table, v any, named int) (lo, hi int) {
	switch r.grouping.spread {
	case anyTask:
		lo = t.tasks
		if shuffles := len(t.lanes) - t.tasks; shuffles > 1 {
			lo += rand.IntN(shuffles)
		}
	case byKey, byPartition, byPartialKey:
		lo = r.hashedLane(t, r.hashAt(v))
	case firstTask, namedTask:
		lo = r.namedLane(t, named)
	case allTasks:
		return 0, t.tasks
	case chosenTask:
		lo = r.grouping.choose(v, t.tasks)
		if lo < 0 || lo >= t.tasks {
			panic(fmt.Errorf("the custom grouping of bolt %s chose task %d of %d", r.bolt, lo, t.tasks))
		}
	}
	return lo, lo + 1
}

// hashedLane returns the lane of a hash, for any grouping that has one.
func (r *route) hashedLane(t *Table, hash uint64) int {
	if r.grouping.spread == byPartialKey {
		return t.lessLoaded(hash)
	}
	return r.keyedLane(t, hash)
}

// keyedLane returns the lane of a hash, for a grouping by key or by partition.
func (r *route) keyedLane(t *Table, hash uint64) int {
	if r.grouping.spread == byKey {
		return scale(hash, t.tasks)
	}
	return t.partitions[scale(hash, len(t.partitions))]
}

// namedLane returns the lane of a global or a direct grouping.
func (r *route) namedLane(t *Table, named int) int {
	switch {
	case r.grouping.spread == firstTask:
		return 0
	case named < 0:
		panic(fmt.Errorf("bolt %s has a direct grouping: emit to it with EmitTo and a task number from 0", r.bolt))
	}
	return named % t.tasks
}

// scale maps a hash evenly onto [0, n), without a division.
func scale(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}
