package transport

import (
	"errors"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/pace"
)

const (
	// partBytes is the most that a frame has of a message.
	partBytes = 256 << 10
	// A link has up to linkWork of its receiver's work on the way, and at most maxWindowTuples.
	linkWork        = 20 * time.Millisecond
	maxWindowTuples = 1 << 20
)

// ErrBroken is the error of a link that has lost a frame, or has been closed.
// What was sent over it may or may not have arrived.
var ErrBroken = errors.New("the link is broken")

// Sending is the user of a [Link].
type Sending interface {
	// Replied hears the receiver's replies, each once and in order, with its pace. It
	// must not block. An error breaks the link.
	Replied(body []byte, perTuple time.Duration) error
	// Expects reports whether replies to what has been sent are still to come.
	Expects() bool
}

// Link carries messages to another worker, and replies back, in order and once, or
// else it breaks. Its receiver's credit keeps what is on the way within a window of
// bytes and of work. One goroutine at a time may send.
type Link struct {
	to   *peer
	id   uint64
	user Sending
	// broken is closed with mu held.
	broken chan struct{}

	mu sync.Mutex
	// roomChanged is signalled when credit comes, and when the link breaks.
	roomChanged sync.Cond
	window      window
	probes      probeSchedule
	pace        pace.Estimate
	// replied is the number of the latest reply.
	replied uint64
}

// Dial opens a link. Another with the same name ends it.
func (h *Hub) Dial(to WorkerID, name string, user Sending) *Link {
	l := &Link{to: h.peer(to), user: user, broken: make(chan struct{}), probes: newProbeSchedule()}
	l.roomChanged.L = &l.mu
	seq := l.window.send(weight{})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastLink++
	l.id = h.lastLink
	h.links[l.id] = l
	l.to.post(frame{kind: openFrame, link: l.id, seq: seq, body: []byte(name)})
	h.linkUsed.Raise()
	return l
}

// Send sends a message of some tuples, and waits while more than windowBytes are on the way.
func (l *Link) Send(message []byte, tuples, windowBytes int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(message) > 0 {
		for !l.isBroken() && l.window.isFull(weight{windowBytes, l.windowTuples()}) {
			l.roomChanged.Wait()
		}
		if l.isBroken() {
			return ErrBroken
		}
		part := weight{bytes: min(len(message), partBytes, windowBytes)}
		f := frame{kind: partFrame, link: l.id, body: message[:part.bytes]}
		message = message[part.bytes:]
		if len(message) == 0 {
			f.kind = endFrame
			part.tuples = tuples
		}
		f.seq = l.window.send(part)
		l.to.post(f)
		l.to.hub.linkUsed.Raise()
	}
	return nil
}

func (l *Link) windowTuples() int {
	return max(l.pace.QueueTuples(), l.pace.TuplesIn(linkWork, maxWindowTuples))
}

// Broken is closed once the link is.
func (l *Link) Broken() <-chan struct{} { return l.broken }

func (l *Link) isBroken() bool {
	select {
	case <-l.broken:
		return true
	default:
		return false
	}
}

// Close breaks the link. No reply is heard after it has returned.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end()
}

func (l *Link) end() {
	if l.isBroken() {
		return
	}
	close(l.broken)
	l.roomChanged.Broadcast()
	l.to.post(frame{kind: closeFrame, link: l.id})
	l.to.hub.forgetLink(l.id)
}

// hear takes a reply or a reset.
func (l *Link) hear(f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	isRepeat := f.kind == replyFrame && f.seq <= l.replied
	if l.isBroken() || isRepeat {
		return
	}
	if f.kind == resetFrame || f.seq > l.replied+1 || l.takeReply(f.body) != nil {
		l.to.hub.counts.resets.Add(1)
		l.end()
		return
	}
	l.replied = f.seq
}

func (l *Link) takeReply(body []byte) error {
	header, own, ok := cutReplyHeader(body)
	if !ok {
		return ErrBroken
	}
	freed, ok := l.window.credit(header.consumed)
	if !ok {
		return ErrBroken
	}
	if freed > 0 || len(own) > 0 {
		l.probes.restart()
	}
	l.pace.Set(header.perTuple)
	l.roomChanged.Broadcast()
	return l.user.Replied(own, l.pace.Get())
}

// probe finds a frame that was lost with none after it, in either direction.
// It reports whether the link waits for its receiver, and so has to be probed again.
func (l *Link) probe(now time.Time) (waits bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.window.isEmpty() && !l.user.Expects() {
		l.probes.restart()
		return false
	}
	if l.probes.isDue(now) {
		l.to.post(frame{kind: probeFrame, link: l.id, seq: l.window.sent})
	}
	return true
}
