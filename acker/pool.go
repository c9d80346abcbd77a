package acker

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/tuple"
)

// ErrTimeout is the cause of a tree that was overdue, and that no census found.
var ErrTimeout = errors.New("no tuple of the tree came back in time")

// ticksPerTimeout sets the grain of deadlines. A tree times out up to two ticks
// late, which is 8% of the timeout.
const ticksPerTimeout = 25

// Config describes a pool. Each tree gets one verdict, through Completed or
// Failed. The verdicts and Drained are called with the tree's shard locked,
// which keeps them in order: they must be quick and must not call the pool.
type Config struct {
	// Timeout is how long a tree may stay open. The default is 30 seconds.
	Timeout time.Duration
	// Shards is the number of ledgers, at most 64. The default is GOMAXPROCS.
	Shards int

	// Completed hears the tags of trees whose every tuple was acked. It must
	// not keep the slice.
	Completed func(tags []uint64)
	// CompletedRanges, if set, is called in place of Completed. Trees that are opened
	// together and complete in order then cost one range, and not a tag each.
	CompletedRanges func(ranges []Range)
	// Failed hears of a tree that was failed or that timed out.
	Failed func(root tuple.Root, tag uint64, cause error)
	// Drained, if set, hears that a failed tree is no longer tracked.
	Drained func(root tuple.Root, tag uint64)
	// Rejected, if set, takes the place of Failed and Drained for a tree that [Pool.Reject] ends.
	Rejected func(root tuple.Root, tag uint64, cause error)
	// Census, if set, is asked before trees time out. It calls found for each
	// tree that has a tuple somewhere, which extends that tree's deadline.
	Census func(found func(tuple.Root))
}

// Pool is a set of ledgers that is safe for concurrent use. Its methods take
// whole batches, so that a shard's lock is taken once for many trees.
type Pool struct {
	config Config
	shards []shard
	turn   atomic.Uint32
	now    atomic.Uint32
	failed atomic.Int64

	// failures is read for every tuple, and so has a cache line that is seldom written.
	_        [64]byte
	failures atomic.Uint64
	_        [64]byte
}

type shard struct {
	mu        sync.Mutex
	ledger    Ledger
	completed []Range
	tags      []uint64
	stats     ShardStats
	_         [64]byte // keeps the next shard's lock off this cache line
}

// NewPool returns an empty pool. Trees time out only while [Pool.Run] runs.
func NewPool(config Config) *Pool {
	config.Timeout = cmp.Or(config.Timeout, 30*time.Second)
	p := &Pool{config: config, shards: make([]shard, min(cmp.Or(config.Shards, runtime.GOMAXPROCS(0)), maxShards))}
	for i := range p.shards {
		p.shards[i].ledger.shard = tuple.Root(i) << shardShift
	}
	return p
}

// Open starts one tree for each anchor, tagged firstTag, firstTag+1 and so on.
// On entry Edge is the XOR of the tree's first edges, and Open fills in Root.
func (p *Pool) Open(firstTag uint64, trees []tuple.Anchor) {
	// The turn passes for each group of trees, so that single ones which are opened in a row are acked with one lock.
	turn := p.turn.Add(uint32(min(len(trees), groupSlots))) / groupSlots
	s := &p.shards[int(turn%uint32(len(p.shards)))]
	deadline := p.deadline()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.openAll(firstTag, trees, deadline)
}

// Ack XORs edges into their trees. A tuple's ack is its own edge, XORed with
// the edges of the tuples that were anchored to it.
func (p *Pool) Ack(acks ...tuple.Anchor) {
	for len(acks) > 0 {
		acks = acks[p.ackRun(acks):]
	}
}

// ackRun applies the leading acks that belong to one shard, and returns their number.
func (p *Pool) ackRun(acks []tuple.Anchor) (n int) {
	s := p.lock(acks[0].Root)
	defer s.mu.Unlock()
	s.completed = s.completed[:0]
	for shard := acks[0].Root >> shardShift; n < len(acks) && acks[n].Root>>shardShift == shard; {
		n += p.ackGroup(s, acks[n:])
	}
	if len(s.completed) > 0 {
		p.complete(s)
	}
	return n
}

// ackGroup applies the leading acks of trees that were opened together, and returns their number.
func (p *Pool) ackGroup(s *shard, acks []tuple.Anchor) (n int) {
	first := acks[0].Root
	g := s.ledger.group(first)
	if g == nil {
		return 1
	}
	n, ended := g.ack(acks)
	if ended == 0 {
		return n
	}
	s.completed = g.appendTags(s.completed, ended&^g.failed)
	s.stats.Completed += int64((ended &^ g.failed).count())
	for failed := ended & g.failed; failed != 0; failed = failed.rest() {
		i := failed.first()
		p.drained(first&^(groupSlots-1)|tuple.Root(i), g.factsOf(i).tag)
	}
	s.ledger.release(groupOf(first), ended)
	return n
}

// complete reports the trees that a locked shard has just seen complete.
func (p *Pool) complete(s *shard) {
	if p.config.CompletedRanges != nil {
		p.config.CompletedRanges(s.completed)
		return
	}
	s.tags = s.tags[:0]
	for _, r := range s.completed {
		for n := range r.Len {
			s.tags = append(s.tags, r.First+uint64(n))
		}
	}
	p.config.Completed(s.tags)
}

// Fail fails a tree, unless it has had its verdict. The tree is tracked until
// all its tuples, the failed one too, have been acked, or until it times out.
func (p *Pool) Fail(root tuple.Root, cause error) {
	s := p.lock(root)
	defer s.mu.Unlock()
	p.fail(s, root, cause)
}

// Reject fails a tree and applies the ack of the tuple that failed, if that is the last of a pending tree.
// Such a failure leaves no tuple to be skipped. Otherwise Reject does nothing, and reports false.
func (p *Pool) Reject(ack tuple.Anchor, cause error) (ended bool) {
	s := p.lock(ack.Root)
	defer s.mu.Unlock()
	g, slot := s.ledger.find(ack.Root), slotOf(ack.Root)
	if g == nil || g.state(slot) != Pending || g.edges[slot] != ack.Edge {
		return false
	}
	tag, _ := s.ledger.Forget(ack.Root)
	s.stats.Failed++
	if p.config.Rejected != nil {
		p.config.Rejected(ack.Root, tag, cause)
		return true
	}
	p.config.Failed(ack.Root, tag, cause)
	if p.config.Drained != nil {
		p.config.Drained(ack.Root, tag)
	}
	return true
}

// FailAll fails every tree whose tag is chosen.
func (p *Pool) FailAll(chosen func(tag uint64) bool, cause error) {
	p.each(func(s *shard) {
		for root := range s.ledger.Overdue(p.deadline()) {
			if tag, _ := s.ledger.Lookup(root); chosen(tag) {
				p.fail(s, root, cause)
			}
		}
	})
}

func (p *Pool) fail(s *shard, root tuple.Root, cause error) {
	if tag, before := s.ledger.Fail(root); before == Pending {
		p.failed.Add(1)
		p.failures.Add(1)
		s.stats.Failed++
		if cause == ErrTimeout { //nolint:errorlint // only the pool's own counts
			s.stats.Timeouts++
		}
		p.config.Failed(root, tag, cause)
	}
}

func (p *Pool) drained(root tuple.Root, tag uint64) {
	p.failed.Add(-1)
	if p.config.Drained != nil {
		p.config.Drained(root, tag)
	}
}

// Lookup calls visit with the tag and state of each anchor's tree, in order.
// The tree's shard is locked meanwhile, as it is for a verdict.
func (p *Pool) Lookup(anchors []tuple.Anchor, visit func(i int, tag uint64, state State)) {
	for i := 0; i < len(anchors); {
		s := p.lock(anchors[i].Root)
		for run := anchors[i].Root >> shardShift; i < len(anchors) && anchors[i].Root>>shardShift == run; {
			root := anchors[i].Root
			tag, state := s.ledger.Lookup(root)
			for ; i < len(anchors) && anchors[i].Root == root; i++ {
				visit(i, tag, state)
			}
		}
		s.mu.Unlock()
	}
}

// NotPending is the tag that [Pool.Tags] gives a tree that has had its verdict.
const NotPending = math.MaxUint64

// Tags is Lookup for many trees at once. It sets tags[i] to the tag of anchor i's tree, or to [NotPending].
// It calls visit for each range of anchors that it has done, while the shard of their trees is still locked.
func (p *Pool) Tags(anchors []tuple.Anchor, tags []uint64, visit func(lo, hi int)) {
	for lo := 0; lo < len(anchors); {
		s := p.lock(anchors[lo].Root)
		hi := lo
		for shard := anchors[lo].Root >> shardShift; hi < len(anchors) && anchors[hi].Root>>shardShift == shard; {
			hi += s.ledger.group(anchors[hi].Root).pendingTags(anchors[hi:], tags[hi:])
		}
		visit(lo, hi)
		s.mu.Unlock()
		lo = hi
	}
}

// Failing reports whether any failed tree still has tuples out. While it is
// false, there is no need to look for tuples that could be skipped.
func (p *Pool) Failing() bool { return p.failed.Load() > 0 }

// Failures returns how many trees have failed with tuples out. For as long as that stays the
// same, no tree that a later Lookup found pending has failed and still has a tuple.
func (p *Pool) Failures() uint64 { return p.failures.Load() }

// Len returns the number of trees that are tracked.
func (p *Pool) Len() (trees int) {
	p.each(func(s *shard) { trees += s.ledger.Len() })
	return trees
}

// ShardStats is how many trees a shard has, and has had. Timeouts are among the failed.
type ShardStats struct {
	Trees                       int
	Completed, Failed, Timeouts int64
}

// Shards returns the figures of each shard.
func (p *Pool) Shards() (all []ShardStats) {
	p.each(func(s *shard) {
		s.stats.Trees = s.ledger.Len()
		all = append(all, s.stats)
	})
	return all
}

// Wipe injects a fault: one shard, chosen by n, forgets all that it knew of the
// edges of its trees. None of them can complete any more, and each times out.
func (p *Pool) Wipe(n uint64) {
	s := &p.shards[n%uint64(len(p.shards))]
	s.mu.Lock()
	defer s.mu.Unlock()
	for root := range s.ledger.Overdue(p.deadline()) {
		s.ledger.find(root).edges[slotOf(root)] = rand.Uint64()
	}
}

// Run serves the deadlines of all trees until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	ticker := time.NewTicker(max(p.config.Timeout/ticksPerTimeout, 1))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.expire(Tick(p.now.Add(1)))
		}
	}
}

// expire times out the overdue trees. A census is no snapshot, and can miss a
// tuple that is just changing hands, so a tree must be missed twice.
func (p *Pool) expire(now Tick) {
	overdue := map[tuple.Root]bool{}
	p.each(func(s *shard) {
		for root := range s.ledger.Overdue(now) {
			overdue[root] = false
		}
	})
	if len(overdue) > 0 && p.config.Census != nil {
		p.config.Census(func(root tuple.Root) {
			if _, ok := overdue[root]; ok {
				overdue[root] = true
			}
		})
	}
	for root, found := range overdue {
		s := p.lock(root)
		if found {
			s.ledger.Extend(root, p.deadline())
		} else if p.config.Census == nil || s.ledger.Miss(root) {
			p.fail(s, root, ErrTimeout)
			if tag, before := s.ledger.Forget(root); before == Failed {
				p.drained(root, tag)
			}
		}
		s.mu.Unlock()
	}
}

// deadline is a full timeout from now, of which the current tick may be nearly over.
func (p *Pool) deadline() Tick { return Tick(p.now.Load()) + ticksPerTimeout + 1 }

func (p *Pool) lock(root tuple.Root) *shard {
	s := &p.shards[int(root>>shardShift&(maxShards-1))%len(p.shards)]
	s.mu.Lock()
	return s
}

func (p *Pool) each(visit func(*shard)) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}
