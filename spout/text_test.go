package spout

import (
	"bytes"
	"strings"
	"testing"
	"testing/iotest"
)

func FuzzReadLines(f *testing.F) {
	f.Add("one\r\ntwo\n\nlast")
	f.Add(strings.Repeat("x", readBytes-1) + "\r\n\r")
	f.Fuzz(func(t *testing.T, text string) {
		text = "a" + text // so that it has no byte order mark
		var got, want bytes.Buffer
		for line, err := range readLines(iotest.HalfReader(strings.NewReader(text))) {
			if got.WriteString(string(line) + "\n"); err != nil {
				t.Fatal(err)
			}
		}
		for line := range strings.Lines(text) {
			want.WriteString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r") + "\n")
		}
		if got.String() != want.String() {
			t.Fatalf("got %q, want %q", got.String(), want.String())
		}
	})
}
