package tuple

import (
	"testing"

	"github.com/google/uuid"
	"pgregory.net/rapid"
)

func TestAnIDIsSpelledAsItsUUID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := NewID(uuid.UUID(rapid.SliceOfN(rapid.Byte(), 16, 16).Draw(t, "partition")))
		id.Seq = rapid.Uint64().Draw(t, "seq")
		want := id.UUID().String()
		if info := Describe(id, 1, 0, 0); id.String() != want || info.MessageID != want {
			t.Fatalf("got %s and %s, want %s", id, info.MessageID, want)
		}
	})
}

// Users store keys, so these must never change.
func TestKeysKeepTheirValues(t *testing.T) {
	id := NewID(uuid.MustParse("f81d4fae-7dec-11d0-a765-00a0c91e6bf6"))
	id.Seq = 42
	if got, want := Describe(id, 1, 0x0123456789ABCDEF, "a value").Key(), "bfde4bf3-2ed6-847c-81c2-cede6fcca047"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
