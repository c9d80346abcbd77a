package task

import (
	"sync"
	"time"
)

// relief passes on what a guarded task has gathered, while the task is in a call that takes long. So a call that
// hangs holds back none of those before it. A guarded handler's emits are staged, which leaves the task's
// acks and outlets alone during a call, and a timer's goroutine may then use them.
type relief struct {
	out *outgoing

	mu             sync.Mutex
	timer          *time.Timer // nil until it is needed
	calling, armed bool
}

func (r *relief) beginCall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calling = true
	if r.armed || len(r.out.loop.Acks) == 0 {
		return
	}
	r.armed = true
	if r.timer == nil {
		r.timer = time.AfterFunc(longestGather, r.relieve)
	} else {
		r.timer.Reset(longestGather)
	}
}

func (r *relief) endCall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calling = false
}

func (r *relief) relieve() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.armed = false
	if r.calling {
		r.out.sendWithoutWaiting()
	}
}
