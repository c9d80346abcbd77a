// Package linefile appends whole lines to a file, durably.
package linefile

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
)

const stdout = "-"

// File is an open file of lines.
type File struct {
	file *os.File
	// regular files can be synced and cut. Pipes and terminals cannot.
	regular bool
	// torn says that the file may end in part of a line.
	torn bool
}

// Open opens a file, or standard output for "-".
func (f *File) Open(path string) (err error) {
	if path == stdout {
		f.file = os.Stdout
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	flags := os.O_RDWR | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		flags = os.O_WRONLY // or it would be the reader of its own pipe
	}
	if f.file, err = os.OpenFile(path, flags, 0o666); err != nil {
		return err
	}
	info, err := f.file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	f.regular = true
	SyncFolder(filepath.Dir(path))
	return nil
}

// Tidy deals with a last line that has no end. After a crash it is taken to be torn,
// and is removed. Otherwise it is somebody's text, and is ended.
func (f *File) Tidy(crashed bool) error {
	if !f.regular {
		return nil
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	f.torn = crashed
	if end, err := f.lastLineEnd(info.Size()); err != nil {
		return err
	} else if end < info.Size() && !crashed {
		return f.Append([]byte("\n"))
	}
	return f.Append(nil)
}

// SyncFolder makes a new file's name durable, on the systems that allow it.
func SyncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

func (f *File) lastLineEnd(size int64) (int64, error) {
	block := make([]byte, 64<<10)
	for size > 0 {
		start := max(size-int64(len(block)), 0)
		if _, err := f.file.ReadAt(block[:size-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:size-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
		size = start
	}
	return 0, nil
}

// Append returns once the lines are on disk. After an error some of them may be
// in the file, but each is whole.
func (f *File) Append(lines []byte) error {
	if err := f.mend(); err != nil {
		return err
	}
	if !f.regular {
		return f.stream(lines)
	}
	_, err := f.file.Write(lines)
	if f.torn = err != nil; f.torn {
		return errors.Join(err, f.mend())
	}
	return f.file.Sync()
}

// stream writes whole lines in pieces that a pipe takes at once, so that neither
// a kill nor another writer cuts a line in two.
func (f *File) stream(lines []byte) (err error) {
	const pipeBuffer = 4096
	for len(lines) > 0 && err == nil {
		n := bytes.LastIndexByte(lines[:min(len(lines), pipeBuffer)], '\n') + 1
		if n == 0 {
			n = cmp.Or(bytes.IndexByte(lines, '\n')+1, len(lines))
		}
		_, err = f.file.Write(lines[:n])
		lines = lines[n:]
	}
	return err
}

// mend removes a torn line.
func (f *File) mend() error {
	if !f.torn {
		return nil
	}
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	end, err := f.lastLineEnd(info.Size())
	if err == nil && end < info.Size() {
		// By name, since Windows does not let a handle that appends truncate.
		err = os.Truncate(f.file.Name(), end)
	}
	f.torn = err != nil
	return err
}

// Close closes the file, if Open opened one.
func (f *File) Close() error {
	if f.file == nil || f.file == os.Stdout {
		return nil
	}
	return f.file.Close()
}
