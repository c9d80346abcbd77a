package pending

import (
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/tuple"
)

const (
	// keptFailures is how much of a message's history is kept: its first failure, and the latest ones.
	keptFailures = 12
	// briefErrorBytes leaves room in a source's budget for 65,536 failed messages, whatever their errors are.
	briefErrorBytes = 256
	// reasonBytes is about what a reason costs in memory, besides its error's text.
	reasonBytes = 96
	// sharedReasons is how many of its latest reasons a partition remembers.
	sharedReasons = 64
)

// failures is the history of a message. It is never changed in place, since the writer
// may be reading it. The zero value has none.
type failures struct {
	// earlier has all but the last, oldest first. Most messages fail once, and have none.
	earlier []failure
	last    failure
}

// failure is a [journal.Failure] whose reason is shared. Equal reasons of one history have the same pointer.
type failure struct {
	reason        *journal.Reason
	unixNano      int64
	task, attempt int32
}

// reasons has a partition's latest reasons, so that the messages which fail alike share one.
type reasons struct {
	all    map[journal.Reason]*journal.Reason
	latest *journal.Reason
}

func (r *reasons) share(reason journal.Reason) *journal.Reason {
	if r.latest != nil && *r.latest == reason {
		return r.latest
	}
	r.latest = r.all[reason]
	if r.latest == nil {
		if r.all == nil || len(r.all) == sharedReasons {
			r.all = map[journal.Reason]*journal.Reason{}
		}
		r.latest = new(reason)
		r.all[reason] = r.latest
	}
	return r.latest
}

// with returns the history with one more failure. While errors must be brief, a message's first has only the start of its
// text, and later ones have none, unless the history has theirs already. The one that makes a dead letter is whole.
func (h failures) with(f journal.Failure, brief bool, shared *reasons) failures {
	var next failures
	if h.any() {
		next.earlier = append(append(make([]failure, 0, h.len()), h.earlier...), h.last)
	}
	if len(next.earlier) == keptFailures {
		next.earlier = slices.Delete(next.earlier, 1, 2)
	}
	switch {
	case !brief || f.Final || next.find(f.Reason) != nil:
	case !h.any():
		f.Reason = f.Cut(briefErrorBytes)
	default:
		f.Reason = f.Cut(0)
	}
	reason := next.find(f.Reason)
	if reason == nil {
		reason = shared.share(f.Reason)
	}
	next.last = failure{reason, f.Time.UnixNano(), int32(f.Task), int32(f.Attempt)}
	return next
}

// find returns nil unless an earlier failure has a reason.
func (h failures) find(reason journal.Reason) *journal.Reason {
	for _, f := range h.earlier {
		if *f.reason == reason {
			return f.reason
		}
	}
	return nil
}

func (h failures) any() bool { return h.last.reason != nil }

func (h failures) len() int {
	if !h.any() {
		return 0
	}
	return len(h.earlier) + 1
}

func (h failures) at(i int) failure {
	if i == len(h.earlier) {
		return h.last
	}
	return h.earlier[i]
}

// all returns the history, oldest first.
func (h failures) all() []journal.Failure {
	all := make([]journal.Failure, h.len())
	for i := range all {
		f := h.at(i)
		all[i] = journal.Failure{Reason: *f.reason, Task: int(f.task), Attempt: int(f.attempt), Time: time.Unix(0, f.unixNano)}
	}
	return all
}

// latest returns the reason of the last failure. There must be one.
func (h failures) latest() journal.Reason { return *h.last.reason }

// bytes returns the size of the history's distinct reasons. The store has each once for each message, shared or not.
func (h failures) bytes() (bytes int64) {
	for i := range h.len() {
		reason := h.at(i).reason
		if !slices.ContainsFunc(h.earlier[:i], func(f failure) bool { return f.reason == reason }) {
			bytes += reasonBytes + int64(len(reason.Error))
		}
	}
	return bytes
}

// crashes returns at how many crashes the message has been alone.
func (h failures) crashes() (n int) {
	for i := range h.len() {
		if h.at(i).reason.Cause == tuple.Crashed {
			n++
		}
	}
	return n
}
