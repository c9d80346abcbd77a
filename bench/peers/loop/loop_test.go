package loop

import (
	"testing"

	"github.com/holdfast/holdfast/bench/internal/auction"
)

// These are Flink's digests, for an input that is longer than the longest window that closes on the way.
func TestTheLoopAgreesWithFlink(t *testing.T) {
	const events = 1_200_000
	for name, want := range map[string]auction.Digest{
		"q2":  {Rows: 9201, Checksum: 0x70daeedc6517c3a2},
		"q3":  {Rows: 7369, Checksum: 0xcd689507c585ef1c},
		"q5":  {Rows: 10, Checksum: 0xdbc984caf4527284},
		"q7":  {Rows: 2, Checksum: 0x6c2268d7dbb3af9d},
		"q8":  {Rows: 71664, Checksum: 0x8a8565d102839466},
		"q11": {Rows: 23904, Checksum: 0xa5fab2ed8a300e6b},
		"q17": {Rows: 71950, Checksum: 0xd81992019eabc77e},
	} {
		if got, err := Answer(name, events); err != nil || got != want {
			t.Errorf("%s: got %#v and %v, want %#v", name, got, err, want)
		}
	}
}
