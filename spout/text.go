package spout

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const readBytes = 64 << 10

// readLines yields the lines of a text without their ends, and then any error.
// Each line is valid until the next. A bufio.Scanner would search a long line
// from its start after every read, which takes quadratic time.
func readLines(r io.Reader) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		text := bufio.NewReaderSize(transform.NewReader(bufio.NewReaderSize(r, readBytes), unicode.BOMOverride(transform.Nop)), readBytes)
		for {
			line, err := readLine(text)
			if errors.Is(err, io.EOF) {
				if len(line) == 0 {
					return
				}
				err = nil
			}
			line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
			if err == nil && len(line) > MaxMessageBytes || errors.Is(err, bufio.ErrBufferFull) {
				err = fmt.Errorf("the line is %w", ErrTooLarge)
			}
			if !yield(line, err) || err != nil {
				return
			}
		}
	}
}

// readLine is ReadSlice for lines up to the size limit.
func readLine(text *bufio.Reader) ([]byte, error) {
	var long []byte
	for {
		part, err := text.ReadSlice('\n')
		full := errors.Is(err, bufio.ErrBufferFull)
		if !full && long == nil {
			return part, err
		}
		if long = append(long, part...); !full || len(long) > MaxMessageBytes+len("\r\n") {
			return long, err
		}
	}
}
