package spout

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/zeebo/xxh3"
)

// sampleBytes is how much of each end of a file a snapshot covers.
const sampleBytes = 4 << 10

var errRewritten = errors.New("the file has been rewritten or replaced since the run began")

// snapshot is enough of a file to tell later whether it has only been appended to.
type snapshot struct {
	size     int64
	modified time.Time
	// digest is that of the file's first and last sampleBytes.
	digest uint64
}

func takeSnapshot(file *os.File) (snapshot, error) {
	info, err := file.Stat()
	if err != nil {
		return snapshot{}, err
	}
	digest, err := digestEnds(file, info.Size())
	return snapshot{size: info.Size(), modified: info.ModTime(), digest: digest}, err
}

// digestEnds hashes both ends of the first size bytes of a file.
func digestEnds(file *os.File, size int64) (uint64, error) {
	first := min(size, sampleBytes)
	ends := make([]byte, min(size, 2*sampleBytes))
	_, err := file.ReadAt(ends[:first], 0)
	if err == nil {
		_, err = file.ReadAt(ends[first:], size-int64(len(ends[first:])))
	}
	if errors.Is(err, io.EOF) { // the file has shrunk, or does not know its size, as those of /sys do not
		err = nil
	}
	return xxh3.Hash(ends), err
}

// watchedFile reads a regular file, which may grow. A read fails once the file has been
// truncated, or either end of it rewritten. An edit between them fails the last read.
type watchedFile struct {
	file *os.File
	// planned is the file as the run found it, and latest is the file as it was last checked.
	planned, latest snapshot
}

func watch(file *os.File, planned snapshot) (*watchedFile, error) {
	w := &watchedFile{file: file, planned: planned, latest: planned}
	err := w.checkContent()
	if err == nil {
		err = w.checkNotEdited()
	}
	return w, err
}

func (w *watchedFile) Read(p []byte) (int, error) {
	n, readErr := w.file.Read(p)
	info, err := w.file.Stat()
	if err == nil && (info.Size() != w.latest.size || !info.ModTime().Equal(w.latest.modified)) {
		err = w.checkContent()
	}
	if err == nil && errors.Is(readErr, io.EOF) {
		err = w.checkNotEdited()
	}
	if err != nil {
		return 0, err
	}
	return n, readErr
}

// checkContent checks that the file still starts with what it had at the last check.
func (w *watchedFile) checkContent() error {
	// The new snapshot is taken first, so that the old one vouches for it.
	now, err := takeSnapshot(w.file)
	if err != nil {
		return err
	}
	if now.size < w.latest.size {
		return fmt.Errorf("the file has been truncated or replaced since the run began: it had %d bytes, and has %d",
			w.latest.size, now.size)
	}
	digest := now.digest
	if now.size > w.latest.size {
		digest, err = digestEnds(w.file, w.latest.size)
		if err != nil {
			return err
		}
	}
	if digest != w.latest.digest {
		return errRewritten
	}
	w.latest = now
	return nil
}

// checkNotEdited catches an edit between the two samples that leaves the size as it was. It
// is not done at every read, because an append looks the same for an instant: it sets the
// time before the size. The files of /proc always have the size zero, and any time.
func (w *watchedFile) checkNotEdited() error {
	if w.planned.size > 0 && !w.hasGrown() && !w.latest.modified.Equal(w.planned.modified) {
		return errRewritten
	}
	return nil
}

func (w *watchedFile) hasGrown() bool { return w.latest.size > w.planned.size }
