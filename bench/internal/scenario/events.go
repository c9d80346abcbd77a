package scenario

import (
	"io"

	"github.com/holdfast/holdfast/bench/internal/oracle"
	"github.com/holdfast/holdfast/bench/internal/subject"
)

// process is what is known of one of the subject's.
type process struct {
	gauges       [oracle.Gauges]uint64
	ready, ended bool
}

func (r *run) process(number uint16) *process {
	if r.processes[number] == nil {
		r.processes[number] = new(process)
	}
	return r.processes[number]
}

// bury notes the end of a process, and reports whether it had got as far as to run.
func (r *run) bury(number uint16) (ready bool) {
	r.locked(func() {
		p := r.process(number)
		p.ended, ready = true, p.ready
		r.addGauges()
	})
	return ready
}

// listen takes in the workers' events until they have all ended.
func (r *run) listen(events io.Reader) {
	buffer := make([]byte, 256<<10)
	for held := 0; ; {
		n, err := events.Read(buffer[held:])
		if err != nil {
			return
		}
		whole := (held + n) / oracle.EventBytes * oracle.EventBytes
		r.note(buffer[:whole])
		held = copy(buffer, buffer[whole:held+n])
	}
}

func (r *run) note(events []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.now()
	r.timeline.Advance(now)
	for ; len(events) > 0; events = events[oracle.EventBytes:] {
		switch e := oracle.Decode(events); {
		case e.Kind == oracle.Gauge:
			p := r.process(e.Life)
			p.gauges[e.Part], p.ready = e.Value, true
			r.addGauges()
		case e.Kind == oracle.Died:
			r.died[e.Value] = true
		case e.Kind == oracle.Started && !r.grouped:
			r.oracle.Restart()
		case e.Kind == oracle.Asks:
			r.reader, r.lives = e.Life, r.lives+1
			go r.fleet.tell(e.Life, subject.Orders{Answers: e.Value, Resume: r.oracle.Promised(0), Life: r.lives})
		case r.oracle.Note(e):
			r.timeline.Complete(now - r.orders.Due(e.Value))
		}
	}
}

func (r *run) addGauges() {
	for gauge := range oracle.StoredEntries {
		r.timeline.Gauges[gauge] = 0
		for _, p := range r.processes {
			if !p.ended {
				r.timeline.Gauges[gauge] += p.gauges[gauge]
			}
		}
	}
}

// running counts the processes that have joined their group.
func (r *run) running() (n int) {
	for _, p := range r.processes {
		if p.ready && !p.ended {
			n++
		}
	}
	return n
}
