package table

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unsafe"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/core"
	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// record is a cell at rest, in memory and in the store: a byte of flags, the lengths of its name and its body as
// uvarints, the name, the body, and each time at which it is due. One with no body is a tombstone.
// A body is the number of a shape as a uvarint, and then the cell's own stored form.
type record []byte

// The flags of a record. The lowest have a bit for each clock by which the cell is due.
const (
	dueFlags = 1<<core.Clocks - 1
	// changedFlag says that the stored page lacks the record. All records of the log have it.
	changedFlag = 1 << 2
	// replacedFlag says that a later record in the same memory has the same name. It is never stored.
	replacedFlag = 1 << 3
)

const timeBytes = 8

var errBadRecord = fmt.Errorf("%w: the record of a cell is malformed", replay.ErrDamaged)

// hashOf returns the hash that places a cell in a page. It is part of the stored format.
func hashOf(name string) uint64 { return xxh3.HashString(name) }

// appendRecord adds a record that is marked as changed.
func appendRecord(dst []byte, name string, body []byte, due core.Timers) []byte {
	start := len(dst)
	dst = append(dst, changedFlag)
	dst = binary.AppendUvarint(dst, uint64(len(name)))
	dst = binary.AppendUvarint(dst, uint64(len(body)))
	dst = append(dst, name...)
	dst = append(dst, body...)
	for clock, at := range due {
		if at != 0 {
			dst[start] |= 1 << clock
			dst = binary.LittleEndian.AppendUint64(dst, uint64(at))
		}
	}
	return dst
}

// minRecordBytes is the size of a record with no name, body or time.
const minRecordBytes = 3

// blank turns some bytes, at least minRecordBytes, into a record that has been replaced.
func blank(space []byte) {
	space[0] = replacedFlag
	space[1] = 0
	lengthBytes := 1
	if len(space)-minRecordBytes >= 0x80 {
		lengthBytes = binary.MaxVarintLen32 // a uvarint may have more bytes than it needs
	}
	length := len(space) - 2 - lengthBytes
	for i := range lengthBytes {
		space[2+i] = byte(length>>(7*i)) | 0x80
	}
	space[1+lengthBytes] &^= 0x80
}

// verifyRecords returns the records in a stored value, once it has checked that they can be read and have the flags given.
func verifyRecords(value []byte, flags byte) ([]byte, error) {
	data, err := journal.Verify(value)
	if err != nil {
		return nil, err
	}
	for r := (field.Reader{Rest: data}); len(r.Rest) > 0; {
		found := r.Bytes(1)[0]
		nameBytes := r.Number()
		bodyBytes := r.Number()
		r.Bytes(nameBytes)
		r.Bytes(bodyBytes)
		r.Bytes(uint64(dueBytes(found)))
		if r.Err != nil || found&^dueFlags != flags {
			return nil, errBadRecord
		}
	}
	return data, nil
}

func dueBytes(flags byte) int { return timeBytes * bits.OnesCount8(flags&dueFlags) }

// firstRecord returns the record with which some records begin.
func firstRecord(data []byte) record {
	_, _, end := record(data).bounds()
	return data[:end+dueBytes(data[0])]
}

// bounds returns where the name begins, and where the body begins and ends.
func (r record) bounds() (name, body, end int) {
	nameBytes, bodyBytes := int(r[1]), int(r[2])
	if nameBytes|bodyBytes >= 0x80 {
		return r.longBounds()
	}
	return 3, 3 + nameBytes, 3 + nameBytes + bodyBytes
}

func (r record) longBounds() (name, body, end int) {
	lengths := field.Reader{Rest: r[1:]}
	nameBytes := int(lengths.Number())
	bodyBytes := int(lengths.Number())
	name = len(r) - len(lengths.Rest)
	return name, name + nameBytes, name + nameBytes + bodyBytes
}

// name is valid for as long as the record's bytes do not change.
func (r record) name() string {
	name, body, _ := r.bounds()
	return unsafe.String(unsafe.SliceData(r[name:]), body-name)
}

func (r record) body() []byte {
	_, body, end := r.bounds()
	return r[body:end:end]
}

func (r record) tombstone() bool { return len(r.body()) == 0 }

func (r record) has(flag byte) bool { return r[0]&flag != 0 }

// dueBy returns when the cell is due by a clock, or zero.
func (r record) dueBy(clock core.Clock) core.Time {
	if !r.has(1 << clock) {
		return 0
	}
	return core.Time(binary.LittleEndian.Uint64(r[len(r)-dueBytes(r[0]>>clock<<clock):])) & core.Never
}

func (r record) due() core.Timers {
	return core.Timers{r.dueBy(core.EventClock), r.dueBy(core.ProcessingClock)}
}
