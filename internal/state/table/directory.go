package table

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/holdfast/holdfast/internal/field"
	"github.com/holdfast/holdfast/internal/journal"
	"github.com/holdfast/holdfast/replay"
)

// The directory has, for each page in order: its first hash in eight bytes, and then as uvarints
// the size of its stored records and when the first of them is due by each clock.

// directoryBytesPerPage is about what the directory takes for a page.
const directoryBytesPerPage = 24

var errBadDirectory = fmt.Errorf("%w: the directory of pages is malformed", replay.ErrDamaged)

func encodeDirectory(pages []*page) []byte {
	value := journal.Begin(len(pages) * directoryBytesPerPage)
	for _, p := range pages {
		value = binary.LittleEndian.AppendUint64(value, p.first)
		value = binary.AppendUvarint(value, uint64(p.stored.bytes))
		for _, at := range p.stored.due {
			value = binary.AppendUvarint(value, uint64(at))
		}
	}
	return journal.End(value)
}

// decodeDirectory returns pages with no records.
func decodeDirectory(value []byte) (pages []*page, err error) {
	body, err := journal.Verify(value)
	if err != nil {
		return nil, err
	}
	for r := (field.Reader{Rest: body}); len(r.Rest) > 0; {
		p := newPage(r.Word(), math.MaxUint64)
		p.stored.bytes = int(r.Number() & math.MaxInt32)
		for clock := range p.stored.due {
			p.stored.due[clock] = r.Time()
		}
		p.complete = p.stored.bytes == 0
		p.due.LowerAll(p.stored.due)
		if r.Err != nil || len(pages) > 0 && p.first <= pages[len(pages)-1].first {
			return nil, errBadDirectory
		}
		if len(pages) > 0 {
			pages[len(pages)-1].last = p.first - 1
		}
		pages = append(pages, p)
	}
	if len(pages) == 0 || pages[0].first != 0 {
		return nil, errBadDirectory
	}
	return pages, nil
}
