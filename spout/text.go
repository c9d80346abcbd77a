package spout

import (
	"bufio"
	"bytes"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/holdfast/holdfast/internal/unpack"
)

// A text is first read minReadBytes at a time, which is all that a small one needs. Each read that
// fills the buffer doubles it, up to readBytes.
const (
	minReadBytes = 4 << 10
	readBytes    = 64 << 10
)

var errLineTooLarge = fmt.Errorf("the line is %w", ErrTooLarge)

// decodeText removes a byte order mark, and converts UTF-16 that has one. BOMOverride
// waits for three bytes, so only a text that has a mark goes through it.
func decodeText(text *bufio.Reader) (io.Reader, error) {
	for _, mark := range []string{"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"} {
		marked, err := unpack.HasPrefix(text, mark)
		if err != nil {
			return nil, err
		}
		if marked {
			return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), nil
		}
	}
	return text, nil
}

// lineEnd says how a line came to its end.
type lineEnd uint8

const (
	endedByLF lineEnd = iota // or by CRLF
	endedByCR
	// unended is the last line of a text that stops without a line end.
	unended
	// tooLarge is a line that has passed MaxMessageBytes. Its text is dropped.
	tooLarge
)

// lineReader splits a text at LF, CRLF and lone CR. A bufio.Scanner would search a
// long line from its start after every read, and cannot go on after one that is too long.
type lineReader struct {
	text io.Reader
	// live means that more text may be long in coming. A CR then ends its line at
	// once, and the line is endedByCR even if an LF follows.
	live bool
	// keepLoneCR makes a lone CR part of its line.
	keepLoneCR bool

	// chunk is what the last read gave, and start is where its unread part begins.
	chunk []byte
	start int
	// nextLF and nextCR are indexes in chunk, or its length if it has no more of that
	// byte. One that is below start is out of date. So each byte is searched for once.
	nextLF, nextCR int
	// err is what the last read returned. It applies once chunk is used up.
	err error

	// partial is the part of the current line that is no longer in chunk.
	partial []byte
	// skipping means that the current line has been reported as tooLarge.
	skipping bool
	// afterCR means that a live line has just ended at a CR, whose LF may yet come.
	afterCR bool
}

func newLineReader(text io.Reader, live bool) *lineReader {
	return &lineReader{text: text, live: live, chunk: make([]byte, 0, minReadBytes)}
}

// next returns a line without its end, valid until the next call. After the last one
// it returns io.EOF. Any other error drops the line that it interrupts.
func (r *lineReader) next() ([]byte, lineEnd, error) {
	if r.skipping {
		err := r.skipLine()
		if err != nil {
			return nil, unended, err
		}
	}
	r.partial = r.partial[:0]
	for {
		piece, end, err := r.nextPiece()
		if err == io.EOF && len(r.partial) > 0 { //nolint:errorlint // only a bare EOF is the end of a text
			return r.partial, unended, nil
		}
		if err != nil {
			return nil, unended, err
		}
		if len(r.partial)+len(piece) > MaxMessageBytes {
			r.partial = nil
			r.skipping = end == unended
			return nil, tooLarge, nil
		}
		if end != unended && len(r.partial) == 0 {
			return piece, end, nil
		}
		r.partial = append(r.partial, piece...)
		if end != unended {
			return r.partial, end, nil
		}
	}
}

func (r *lineReader) skipLine() error {
	for r.skipping {
		_, end, err := r.nextPiece()
		if err != nil {
			return err
		}
		r.skipping = end == unended
	}
	return nil
}

// nextPiece consumes text up to the end of the line or of the chunk, whichever comes first.
func (r *lineReader) nextPiece() (piece []byte, end lineEnd, err error) {
	if r.start == len(r.chunk) {
		if r.err != nil {
			return nil, unended, r.err
		}
		r.fill()
	}
	if r.nextLF < r.start {
		r.nextLF = r.find('\n')
	}
	if r.nextCR < r.start {
		r.nextCR = r.find('\r')
	}
	switch {
	case r.nextLF < r.nextCR:
		return r.take(r.nextLF, 1), endedByLF, nil
	case r.nextCR < r.nextLF:
		piece, end = r.takeToCR()
		return piece, end, nil
	}
	return r.take(len(r.chunk), 0), unended, nil
}

func (r *lineReader) takeToCR() ([]byte, lineEnd) {
	cr := r.nextCR
	last := cr == len(r.chunk)-1
	switch {
	case !last && r.nextLF == cr+1:
		return r.take(cr, 2), endedByLF
	case !last && r.keepLoneCR:
		return r.take(cr+1, 0), unended
	case !last || r.live || r.err != nil:
		r.afterCR = last
		return r.take(cr, 1), endedByCR
	case cr > r.start:
		return r.take(cr, 0), unended
	}
	// The CR is all that is left, and the byte after it decides what it is.
	r.fill()
	return nil, unended
}

// take consumes the chunk up to an index, and then the bytes of a line end.
func (r *lineReader) take(index, endBytes int) []byte {
	piece := r.chunk[r.start:index]
	r.start = index + endBytes
	return piece
}

func (r *lineReader) find(b byte) int {
	i := bytes.IndexByte(r.chunk[r.start:], b)
	if i < 0 {
		return len(r.chunk)
	}
	return r.start + i
}

// fill moves what is unread to the front of the chunk, and reads more behind it.
func (r *lineReader) fill() {
	buffer := r.chunk[:cap(r.chunk)]
	if len(r.chunk) == len(buffer) && len(buffer) < readBytes {
		buffer = make([]byte, 2*len(buffer))
	}
	kept := copy(buffer, r.chunk[r.start:])
	n, err := r.text.Read(buffer[kept:])
	r.chunk, r.start, r.err = buffer[:kept+n], 0, err
	r.nextLF, r.nextCR = -1, -1
	if r.afterCR && n > 0 {
		r.afterCR = false
		if r.chunk[0] == '\n' {
			r.start = 1
		}
	}
}
