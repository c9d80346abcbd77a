package transport

import (
	"fmt"
	"math/bits"
	"sync/atomic"
)

// Grouping decides which tasks of a bolt get each tuple. The zero Grouping is
// the shuffle: whichever task is free takes the tuple.
type Grouping[T any] struct {
	spread spread
	hash   func(T) uint64
	choose func(v T, tasks int) int
}

type spread uint8

const (
	anyTask spread = iota
	byKey
	byPartialKey
	allTasks
	firstTask
	namedTask
	chosenTask
)

// ByKey sends tuples with the same hash to the same task.
func ByKey[T any](hash func(T) uint64) Grouping[T] { return Grouping[T]{spread: byKey, hash: hash} }

// ByPartialKey gives each hash two tasks, and sends a tuple to the one that
// this sender has sent fewer to.
func ByPartialKey[T any](hash func(T) uint64) Grouping[T] {
	return Grouping[T]{spread: byPartialKey, hash: hash}
}

// All sends every tuple to every task.
func All[T any]() Grouping[T] { return Grouping[T]{spread: allTasks} }

// Global sends every tuple to the first task.
func Global[T any]() Grouping[T] { return Grouping[T]{spread: firstTask} }

// Direct sends a tuple to the task that its sender names, modulo the number of tasks.
func Direct[T any]() Grouping[T] { return Grouping[T]{spread: namedTask} }

// Custom sends a tuple to the task that choose returns.
func Custom[T any](choose func(v T, tasks int) int) Grouping[T] {
	return Grouping[T]{spread: chosenTask, choose: choose}
}

// NoTask is the task of an emit that names none.
const NoTask = -1

// picker is one sender's use of a grouping. It is safe for concurrent use.
type picker[T any] struct {
	Grouping[T]
	bolt  string
	tasks int
	sent  []atomic.Uint64
}

func (g Grouping[T]) picker(bolt string, tasks int) picker[T] {
	p := picker[T]{Grouping: g, bolt: bolt, tasks: tasks}
	if g.spread == byPartialKey {
		p.sent = make([]atomic.Uint64, tasks)
	}
	return p
}

// lanes returns the lanes that get v, from lo up to hi. It panics if the
// user's function does, or names no task.
func (p *picker[T]) lanes(v T, named int) (lo, hi int) {
	switch p.spread {
	case anyTask:
		lo = p.tasks
	case byKey:
		lo = scale(p.hash(v), p.tasks)
	case byPartialKey:
		lo = p.lessLoaded(p.hash(v))
	case allTasks:
		return 0, p.tasks
	case namedTask:
		if named < 0 {
			panic(fmt.Errorf("bolt %s has a direct grouping: emit to it with EmitTo and a task number from 0", p.bolt))
		}
		lo = named % p.tasks
	case chosenTask:
		if lo = p.choose(v, p.tasks); lo < 0 || lo >= p.tasks {
			panic(fmt.Errorf("the custom grouping of bolt %s chose task %d of %d", p.bolt, lo, p.tasks))
		}
	}
	return lo, lo + 1
}

func (p *picker[T]) lessLoaded(hash uint64) int {
	task := scale(hash, p.tasks)
	other := (task + 1 + scale(hash<<32, p.tasks-1)) % p.tasks
	if p.sent[other].Load() < p.sent[task].Load() {
		task = other
	}
	p.sent[task].Add(1)
	return task
}

// scale maps a hash evenly onto [0, n), without a division.
func scale(hash uint64, n int) int {
	high, _ := bits.Mul64(hash, uint64(n))
	return int(high)
}
