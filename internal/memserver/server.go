package memserver

import (
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/replay"
)

// Server is one server, which starts empty and running. It is safe for concurrent use.
type Server struct {
	mu      sync.Mutex
	history history
	// life counts the restarts, and restarted is when the last was over.
	life      int
	restarted time.Time
	stopped   bool
	stoppedAt time.Time
	lastEpoch uint64
	// subscriptions are those that the server knows of.
	subscriptions map[address][]*subscription
}

// address is where frames for a worker are sent.
type address struct {
	group  groupName
	worker replay.WorkerID
}

// New returns a server.
func New() *Server {
	return &Server{history: newHistory(), subscriptions: map[address][]*subscription{}}
}

// Connect returns the connection of one more worker process.
func (s *Server) Connect() *Client {
	c := &Client{server: s, killed: make(chan struct{})}
	c.changed.L = &s.mu
	return c
}

// Stop begins an outage: calls fail, and all subscriptions end. It does nothing during an outage.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.stopped = true
	s.stoppedAt = time.Now()
	s.life++
	s.dropIf(func(*subscription) bool { return true })
}

// Start ends an outage, and does nothing if there is none. It first undoes all that was applied in the last
// lose before the Stop, up to [MaxLoss]. What has outlived one restart is not lost in another.
func (s *Server) Start(lose time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.stopped {
		return
	}
	s.history.rollBackTo(s.stoppedAt.Add(-min(lose, MaxLoss)))
	s.stopped = false
	s.restarted = time.Now()
}

// nextEpoch follows the clock, so that a claim is higher than any that was lost. It
// rises even while the clock stands still, as that of a bubble does.
func (s *Server) nextEpoch(now time.Time) uint64 {
	s.lastEpoch = max(s.lastEpoch+1, uint64(now.UnixMilli()))
	return s.lastEpoch
}

// deliver queues a frame for those who are subscribed to an address.
func (s *Server) deliver(to address, frame []byte) {
	overflowed := false
	for _, sub := range s.subscriptions[to] {
		sub.push(frame)
		overflowed = overflowed || sub.overflows()
	}
	if overflowed {
		s.dropIf((*subscription).overflows)
	}
}

// dropIf ends some subscriptions at the server's end.
func (s *Server) dropIf(doomed func(*subscription) bool) {
	for at, subscriptions := range s.subscriptions {
		kept := slices.DeleteFunc(subscriptions, func(sub *subscription) bool {
			if !doomed(sub) {
				return false
			}
			sub.end()
			return true
		})
		s.subscriptions[at] = kept
		if len(kept) == 0 {
			delete(s.subscriptions, at)
		}
	}
}

// later has something arrive after a delay, unless the server's life has ended by then. Arrive
// runs with the lock held. If it reports true, after runs next, with no lock held.
func (s *Server) later(delay time.Duration, life int, after func(), arrive func() bool) {
	time.AfterFunc(delay, func() {
		s.mu.Lock()
		arrived := s.life == life && arrive()
		s.mu.Unlock()
		if arrived && after != nil {
			after()
		}
	})
}
