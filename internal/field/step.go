package field

import (
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/core"
)

// AppendStamp adds a field for [Reader.StampAfter]: the steps from the last stamp's time and horizon.
func AppendStamp(dst []byte, stamp, last core.Stamp) []byte {
	return appendStep(appendStep(dst, int64(stamp.Time-last.Time)), int64(stamp.Horizon-last.Horizon))
}

// StampAfter reads what [AppendStamp] added.
func (r *Reader) StampAfter(last core.Stamp) (stamp core.Stamp) {
	stamp.Time = (last.Time + core.Time(r.step())) & core.Never
	stamp.Horizon = (last.Horizon + core.Time(r.step())) & core.Never
	return stamp
}

// A step is the difference between two times in nanoseconds. Those tend to be whole
// milliseconds apart, so the lowest bit of a step says whether it counts in those.
const millisecond = 1_000_000

// hugeStep is how a step of more than 62 bits begins, which then follows as a word. It would mean zero milliseconds.
const hugeStep = 1

func appendStep(dst []byte, step int64) []byte {
	switch whole := step / millisecond; {
	case step == 0:
		return append(dst, 0)
	case step == whole*millisecond:
		return binary.AppendUvarint(dst, zigzag(whole)<<1|1)
	case zigzag(step)>>63 == 0:
		return binary.AppendUvarint(dst, zigzag(step)<<1)
	}
	return binary.LittleEndian.AppendUint64(append(dst, hugeStep), uint64(step))
}

func zigzag(x int64) uint64 { return uint64(x<<1 ^ x>>63) }

func (r *Reader) step() int64 {
	n := r.Number()
	step := int64(n>>2) ^ -int64(n>>1&1)
	switch {
	case n == hugeStep:
		return int64(r.Word())
	case n&1 != 0:
		return step * millisecond
	}
	return step
}
