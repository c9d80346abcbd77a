package replay_test

import (
	"encoding/binary"
	"hash/crc32"
	"path/filepath"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/holdfast/holdfast/replay"
)

// writeAsVersion1 puts entries into a partition of a closed file, however large they are.
func writeAsVersion1(t *testing.T, path string, p replay.Partition, w replay.Write) {
	t.Helper()
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	defer db.Close()
	must(t, db.Update(func(tx *bbolt.Tx) error {
		entries := tx.Bucket([]byte(p.Topology)).Bucket([]byte(p.Name)).Bucket([]byte("entries"))
		for _, e := range w.Puts {
			place := crc32.ChecksumIEEE([]byte(p.Topology + "\x00" + p.Name + "\x00" + e.Key))
			must(t, entries.Put([]byte(e.Key), append(binary.LittleEndian.AppendUint32(nil, place), e.Value...)))
		}
		return nil
	}))
}

func TestTheLargeValuesOfVersion1MoveOutOfTheWay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	o := claimNew(t, open(t, path))
	must(t, o.store.Close())
	letters := filled("d/", 3, 9<<20)
	writeAsVersion1(t, path, o.p, letters)
	want := applied(nil, letters)

	for range 3 {
		o.store = open(t, path)
		o.wantStored(want)
		must(t, o.send(1, put("head", "small")))
		want["head"] = "small"
		must(t, o.store.Close())
	}
	o.store = open(t, path)
	// The list of free pages is written each time, and has eight bytes for each.
	if n := bytesWritten(t, func() { must(t, o.send(1, put("head", "other"))) }); n > 256<<10 {
		t.Errorf("a small value took %d bytes", n)
	}
}
