package acker_test

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/holdfast/holdfast/acker"
	"github.com/holdfast/holdfast/tuple"
)

// poolModel is a pool beside a plain map of its trees. Each tree has two edges, 1 and 2.
type poolModel struct {
	pool  *acker.Pool
	trees map[tuple.Root]*modelTree
	// roots has every tree that was ever opened, in order.
	roots []tuple.Root
	// heard and expected map the tag of each tree that has ended to how it did.
	heard, expected map[uint64]string
}

type modelTree struct {
	tag, edges uint64
	failed     bool
}

func newPoolModel(t *rapid.T) *poolModel {
	m := &poolModel{trees: map[tuple.Root]*modelTree{}, heard: map[uint64]string{}, expected: map[uint64]string{}}
	m.pool = acker.NewPool(acker.Config{
		Shards: rapid.IntRange(1, 2).Draw(t, "shards"),
		CompletedRanges: func(ranges []acker.Range) {
			for _, r := range ranges {
				for n := range r.Len {
					m.heard[r.First+uint64(n)] += "completed"
				}
			}
		},
		Failed:  func(tuple.Root, uint64, error) {},
		Drained: func(_ tuple.Root, tag uint64) { m.heard[tag] += "drained" },
	})
	return m
}

func (m *poolModel) open(t *rapid.T) {
	trees := slices.Repeat([]tuple.Anchor{{Edge: 1 ^ 2}}, rapid.IntRange(1, 150).Draw(t, "trees"))
	m.pool.Open(uint64(len(m.roots)), trees)
	for _, opened := range trees {
		m.trees[opened.Root] = &modelTree{tag: uint64(len(m.roots)), edges: opened.Edge}
		m.roots = append(m.roots, opened.Root)
	}
}

// some returns a stretch of the roots with gaps, forwards or backwards. Its trees may have ended.
func (m *poolModel) some(t *rapid.T) (anchors []tuple.Anchor) {
	lo := rapid.IntRange(0, len(m.roots)).Draw(t, "from")
	leftOut := rapid.IntRange(2, 40).Draw(t, "one left out in")
	for i := lo; i < min(lo+200, len(m.roots)); i++ {
		if i%leftOut != 0 {
			anchors = append(anchors, tuple.Anchor{Root: m.roots[i]})
		}
	}
	if rapid.Bool().Draw(t, "backwards") {
		slices.Reverse(anchors)
	}
	return anchors
}

func (m *poolModel) ack(t *rapid.T) {
	acks := m.some(t)
	edges := rapid.Uint64Range(1, 3).Draw(t, "edges")
	for i := range acks {
		acks[i].Edge = edges
		tree := m.trees[acks[i].Root]
		if tree == nil {
			continue
		}
		tree.edges ^= edges
		if tree.edges == 0 {
			m.expected[tree.tag] = map[bool]string{false: "completed", true: "drained"}[tree.failed]
			delete(m.trees, acks[i].Root)
		}
	}
	m.pool.Ack(acks...)
}

func (m *poolModel) fail(t *rapid.T) {
	anchors := m.some(t)
	for _, a := range anchors[:min(len(anchors), 2)] {
		m.pool.Fail(a.Root, errors.New("failed"))
		if tree := m.trees[a.Root]; tree != nil {
			tree.failed = true
		}
	}
}

func (m *poolModel) lookUp(t *rapid.T) {
	anchors := m.some(t)
	tags, visited := make([]uint64, len(anchors)), 0
	m.pool.Tags(anchors, tags, func(lo, hi int) { visited += hi - lo })
	if visited != len(anchors) {
		t.Fatalf("%d of %d anchors were visited", visited, len(anchors))
	}
	for i, a := range anchors {
		want := uint64(acker.NotPending)
		if tree := m.trees[a.Root]; tree != nil && !tree.failed {
			want = tree.tag
		}
		if tags[i] != want {
			t.Fatalf("anchor %d has the tag %d, and the model %d", i, tags[i], want)
		}
	}
}

func TestTreesThatAreOpenedTogetherEndApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := newPoolModel(t)
		t.Repeat(map[string]func(*rapid.T){
			"open": m.open, "ack": m.ack, "ack more": m.ack, "fail": m.fail, "look up": m.lookUp,
			"": func(t *rapid.T) {
				if !maps.Equal(m.heard, m.expected) || m.pool.Len() != len(m.trees) {
					t.Fatalf("the pool has %d trees and said %v, and the model %d and %v",
						m.pool.Len(), m.heard, len(m.trees), m.expected)
				}
			},
		})
	})
}
