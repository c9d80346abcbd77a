package spout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/holdfast/holdfast/internal/core"
)

const (
	stdin = "-"
	// Files are dealt out in runs to at most this many partitions.
	maxFilePartitions = 64
	// A position is a file's index, above the number of its lines that have been read.
	lineBits = 40
)

// Lines returns a bounded source of the lines of some files, in order if it has
// one task. The name "-" is standard input. A message's id is "file:line".
//
// Lines end in LF or CRLF, which is removed, and the last one need not. A byte
// order mark is removed too, and UTF-16 that has one is converted. A line beyond
// [MaxMessageBytes] stops the run with an error that names it.
//
// A run resumes if the files have the same paths, sizes and modification times.
// With standard input or a pipe among them, each run is a new one.
func Lines(files ...string) Source[string] {
	return newSource(func(int) (core.Plan[string], error) {
		if len(files) == 0 {
			return core.Plan[string]{}, errors.New(`no input files: name at least one, or "-" for standard input`)
		}
		l := &lineFiles{files: files, regular: make([]bool, len(files)), partitions: min(len(files), maxFilePartitions)}
		input := core.Input{Partitions: numbered(l.partitions), Bounded: true, Positions: true, Files: files, Label: l.label}
		var identity []byte
		for i, name := range files {
			info, err := inspectFile(name)
			if err != nil {
				return core.Plan[string]{}, err
			}
			if l.regular[i] = info != nil; !l.regular[i] {
				input.Once = true
				continue
			}
			path, err := filepath.Abs(name)
			if err != nil {
				return core.Plan[string]{}, err
			}
			identity = fmt.Appendf(identity, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
			l.size += info.Size()
		}
		if input.Identity = stdin; !input.Once {
			input.Identity, input.Progress = string(identity), l.progress
		}
		return core.Plan[string]{Input: input, Run: l.run}, nil
	})
}

// inspectFile checks that a file can be read. It returns no info for one that
// can be read only once.
func inspectFile(name string) (os.FileInfo, error) {
	if name == stdin {
		return nil, nil
	}
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder: name the files in it", name)
	case !info.Mode().IsRegular():
		return nil, nil
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return info, file.Close()
}

type lineFiles struct {
	files      []string
	regular    []bool
	partitions int
	size       int64
	read       atomic.Int64
}

func (l *lineFiles) label(position uint64) string {
	return l.files[position>>lineBits] + ":" + strconv.FormatUint(position&(1<<lineBits-1), 10)
}

func (l *lineFiles) progress() float64 { return min(float64(l.read.Load())/float64(max(l.size, 1)), 1) }

func (l *lineFiles) run(ctx context.Context, partition int, in core.Intake[string]) error {
	for i := len(l.files) * partition / l.partitions; i < len(l.files)*(partition+1)/l.partitions; i++ {
		if uint64(i) < in.Position()>>lineBits {
			if info, err := os.Stat(l.files[i]); err == nil {
				l.read.Add(info.Size())
			}
		} else if err := l.runFile(ctx, i, in); err != nil {
			return err
		}
	}
	return nil
}

// runFile reads a file from its start, and emits the lines beyond the position.
func (l *lineFiles) runFile(ctx context.Context, i int, in core.Intake[string]) error {
	file, err := l.open(ctx, i)
	if err != nil {
		return err
	}
	defer file.Close()
	position, resume := uint64(i)<<lineBits, in.Position()
	for line, err := range readLines(counted{file, &l.read}) {
		if position++; err == nil && position > resume {
			_, err = in.Emit(ctx, "", position, string(line))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", l.label(position), err)
		}
	}
	return nil
}

// open returns a reader that gives up when ctx ends. Opening or reading a pipe
// can block for ever, so that is left to a goroutine of its own.
func (l *lineFiles) open(ctx context.Context, i int) (io.ReadCloser, error) {
	if l.regular[i] {
		return os.Open(l.files[i])
	}
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		w.CloseWithError(copyFile(w, l.files[i]))
	}()
	return r, nil
}

func copyFile(w io.Writer, name string) (err error) {
	file := os.Stdin
	if name != stdin {
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer file.Close()
	}
	_, err = io.Copy(w, file)
	return err
}

type counted struct {
	io.Reader
	bytes *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}
