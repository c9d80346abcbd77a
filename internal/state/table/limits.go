package table

const (
	// A page is cut up when it is written with more than its limit, which is from minPageBytes to maxPageBytes.
	minPageBytes = 32
	maxPageBytes = 4 << 10
	// A table has at most about maxSmallPages before its pages grow, whatever its memory.
	maxSmallPages = 256

	// A sweep begins once the log is logPerPage times the size of the stored pages, within these bounds, or has maxSegments.
	// The upper bounds are about what a new owner must read before it can serve.
	logPerPage  = 3
	minLogBytes = 64 << 10
	maxLogBytes = 4 << 20
	maxSegments = 512

	// A commit's step of a sweep writes sweepBytes of pages, or sweepPace times what the commit adds to the
	// log if that is more. So the log grows by at most that part of the pages while they are being swept.
	sweepBytes = 1 << 20
	sweepPace  = 8

	minQueued = 4
)

// limits is the sizes that follow from how much memory a partition may take.
type limits struct {
	pageBytes int
	// logBytes bounds the changed records, which cannot be evicted.
	logBytes   int
	sweepBytes int
	// queued is about how many timers may be in a queue, and how many entries are kept for reuse.
	queued int
}

func limitsFor(room int) limits {
	return limits{
		pageBytes:  min(max(room/16, minPageBytes), maxPageBytes),
		logBytes:   min(room/4, maxLogBytes),
		sweepBytes: min(room/4, sweepBytes),
		queued:     max(room/8/entryBytes, minQueued),
	}
}
