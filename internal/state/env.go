package state

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/internal/source"
	"github.com/holdfast/holdfast/internal/state/partition"
	"github.com/holdfast/holdfast/internal/wake"
	"github.com/holdfast/holdfast/internal/worker"
	"github.com/holdfast/holdfast/replay"
)

// env is the circumstances of a bolt's state. It does not change once the state has been opened.
type env struct {
	bolt     string
	worker   *worker.Worker
	settings core.Settings
	config   source.Config
	tasks    int
	// mainOutput is the number of the main output, or negative if nothing reads it.
	mainOutput int
	// paths has the ways to the bolt from each source, by its name.
	paths     map[string]Paths
	askOthers func(*Question)
}

// storedName returns the name under which the state is stored.
func (e *env) storedName() string { return e.bolt + journal.StateMark }

// partition returns where one of the state's partitions is stored.
func (e *env) partition(index int) replay.Partition {
	id := journal.PartitionID{Run: e.config.Run, Set: e.storedName(), Part: journal.Part{Name: strconv.Itoa(index)}}
	return id.In(e.config.Topology)
}

func (e *env) alive() bool { return e.worker.Alive.Err() == nil }

func (e *env) warn(message string, args ...any) { e.worker.Warn(e.bolt, message, args...) }

func (e *env) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the state of bolt %s: %w", e.bolt, err)
}

// reportLoss tells the engine if an error means that state has been lost, and reports whether it does.
func (e *env) reportLoss(err error) bool {
	lost, ok := errors.AsType[partition.LostError](err)
	switch {
	case !ok:
	case e.emptiedByLaterOwner(lost):
		e.worker.Fatal(e.wrap(fmt.Errorf("%w, and has finished the run without this one", replay.ErrFenced)))
	default:
		const what = "the state of bolt %s in partition %d, for keys that were no longer in memory"
		e.config.Lost(fmt.Sprintf(what, e.bolt, lost.Partition))
	}
	return ok
}

// emptiedByLaterOwner tells the end of a bounded run from a loss. To a worker
// that was cut off meanwhile, both are missing cells.
func (e *env) emptiedByLaterOwner(lost partition.LostError) bool {
	reader := journal.Reader{Store: e.config.Store, Partition: e.partition(lost.Partition)}
	epoch, _, err := reader.Store.Owner(e.worker.Process, reader.Partition)
	if err != nil || epoch <= lost.Epoch {
		return false
	}
	history, err := reader.History(e.worker.Process)
	return err == nil && len(history.Claims) == 0
}

// health says whether a share can go on.
type health struct {
	env    *env
	broken bool
}

// giveUp ends the run, since the state in memory cannot be trusted or stored any more.
func (h *health) giveUp(err error) {
	h.broken = true
	if !h.env.alive() {
		return
	}
	if !h.env.reportLoss(err) {
		h.env.worker.Fatal(h.env.wrap(err))
	}
	h.env.worker.Abort()
}

// signals is what the engine and all the tasks of a bolt tell each other. It is safe for concurrent use.
type signals struct {
	// ready says of each partition whether its task is ready for its tuples.
	ready []atomic.Bool
	// mark is how far event time has come above the bolt.
	mark   atomic.Pointer[source.Mark]
	floors atomic.Pointer[Floors]
	// doubts counts the times that the engine has asked for a probe of the store.
	doubts atomic.Int64
	// jammed is set while too many tuples wait for a partition that is being loaded.
	jammed atomic.Bool
	// asking counts the tasks that wait for answers, and answered is raised when one has all of its own.
	asking   atomic.Int64
	answered wake.Signal
}

// orders is what other goroutines have asked a task to do between two batches. It is safe for concurrent use.
type orders struct {
	mu      sync.Mutex
	waiting []func()
	// any lets the task look without the lock.
	any atomic.Bool
}

func (o *orders) add(do func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting = append(o.waiting, do)
	o.any.Store(true)
}

func (o *orders) take() []func() {
	if !o.any.Load() {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.waiting
	o.waiting = nil
	o.any.Store(false)
	return taken
}
