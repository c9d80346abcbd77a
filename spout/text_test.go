package spout

import (
	"errors"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// choppedReader gives its text in reads of random sizes, some of them empty.
type choppedReader struct {
	text   string
	random *rand.Rand
}

func (r *choppedReader) Read(p []byte) (int, error) {
	n := copy(p[:min(len(p), r.random.IntN(5))], r.text)
	r.text = r.text[n:]
	if r.text == "" && r.random.IntN(2) == 0 {
		return n, io.EOF
	}
	return n, nil
}

var anyLineEnd, lineEndWithLF = regexp.MustCompile(`\r\n|\n|\r`), regexp.MustCompile(`\r?\n|\r$`)

// checkLines compares a lineReader, in each of its modes, with a regular expression.
func checkLines(t *testing.T, text string, random *rand.Rand) {
	for _, mode := range []struct{ live, keepLoneCR bool }{{false, false}, {true, false}, {false, true}} {
		ends := anyLineEnd
		if mode.keepLoneCR {
			ends = lineEndWithLF
		}
		want, wantEnds := ends.Split(text, -1), ends.FindAllString(text, -1)
		if want[len(want)-1] == "" {
			want = want[:len(want)-1]
		}
		for _, source := range []io.Reader{strings.NewReader(text), &choppedReader{text, random}} {
			r := newLineReader(source, mode.live)
			r.keepLoneCR = mode.keepLoneCR
			var got []string
			for {
				line, end, err := r.next()
				if errors.Is(err, io.EOF) {
					break
				}
				i := len(got)
				if (end == unended) != (i >= len(wantEnds)) || !mode.live && end != unended && (end == endedByCR) != (wantEnds[i] == "\r") {
					t.Fatalf("%+v: line %d of %q has end %d", mode, i, text, end)
				}
				got = append(got, string(line))
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%+v: %q gave %q, want %q", mode, text, got, want)
			}
		}
	}
}

func TestLinesDoNotDependOnHowTheTextIsRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		text := make([]byte, random.IntN(12))
		for i := range text {
			text[i] = "ab\r\n"[random.IntN(4)]
		}
		checkLines(t, string(text), random)
	}
}

func FuzzReadLines(f *testing.F) {
	f.Add("one\r\ntwo\n\nthree\rlast", uint64(0))
	f.Add(strings.Repeat("x", readBytes-1)+"\r\n\r", uint64(0))
	f.Add(strings.Repeat("x", minReadBytes-1)+"\r\n\r", uint64(0))
	f.Fuzz(func(t *testing.T, text string, seed uint64) {
		checkLines(t, text, rand.New(rand.NewPCG(seed, 0)))
	})
}
