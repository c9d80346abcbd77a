package state

import "time"

// What a bolt's tasks may have together before they take no more tuples.
const (
	// These count what has gathered for the next commits. The last two also count what waits in the outboxes.
	maxCalls     = 1 << 22
	maxCells     = 1 << 17
	maxEmits     = 1 << 17
	maxEmitBytes = 64 << 20
	// maxReadBytes counts the pages that have been read since the last commit, as none is evicted between two.
	maxReadBytes = 16 << 20
	// maxTailBytes counts what is kept until the store has synced it.
	maxTailBytes = 128 << 20
)

// maxColdCells is how many cells the tuples of one task may activate for a commit, if most get only one.
// A larger commit would save no work then, and its cells would not stay in the processor's cache.
const maxColdCells = 1 << 14

// timersLoad is how many times over timers may fill a commit. Tuples may fill it once, so they cannot crowd timers out.
const timersLoad = 4

// It takes far longer to save a cell and pass on its result than to apply a tuple. So where the
// same cells change again and again, the next commit waits pausePerCell for each,
// up to maxPause, and has them once for many tuples. A cell of cellBytes counts twice.
// The wait ends once half the messages that a source may have are pending, since more could not come during the commit.
const (
	pausePerCell = 10 * time.Microsecond
	maxPause     = 250 * time.Millisecond
	cellBytes    = 128
)

// gathered counts what a task's next commit will have. It is pure.
type gathered struct {
	// tasks is how many the bolt has, which share its limits.
	tasks                          int
	calls, cells, emits, emitBytes int
	// active counts the cells that tuples have activated.
	active, readBytes int
}

// load returns how full the commit is, in whole multiples of what it should have.
func (g *gathered) load() int {
	n, cold := g.tasks, 0
	if g.active >= maxColdCells && g.calls < 2*g.active {
		cold = 1
	}
	counts := max(g.calls*n/maxCalls, g.cells*n/maxCells, g.emits*n/maxEmits)
	return max(cold, counts, g.emitBytes*n/maxEmitBytes, g.readBytes*n/maxReadBytes)
}

func (g *gathered) full() bool { return g.load() >= 1 }

// commit starts the count again, given the number and the size of the cells that the commit has saved.
// It returns the pause before the next. No more cells are waited for than calls were saved.
func (g *gathered) commit(saved, bytes int) time.Duration {
	cells := min(saved+bytes/cellBytes, g.calls-saved)
	*g = gathered{tasks: g.tasks}
	return min(time.Duration(cells)*pausePerCell, maxPause)
}
