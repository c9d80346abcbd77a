package tuple

import (
	"encoding/binary"
	"unsafe"

	"github.com/google/uuid"
)

// format is [uuid.UUID.String], which goes byte by byte, and would take a third of the time of a key.
func format(u uuid.UUID) string {
	text := new([36]byte)
	high, low := binary.BigEndian.Uint64(u[:8]), binary.BigEndian.Uint64(u[8:])
	second, third := hexDigits(uint32(high)), hexDigits(uint32(low>>32))
	binary.BigEndian.PutUint64(text[0:], hexDigits(uint32(high>>32)))
	binary.BigEndian.PutUint32(text[9:], uint32(second>>32))
	binary.BigEndian.PutUint32(text[14:], uint32(second))
	binary.BigEndian.PutUint32(text[19:], uint32(third>>32))
	binary.BigEndian.PutUint32(text[24:], uint32(third))
	binary.BigEndian.PutUint64(text[28:], hexDigits(uint32(low)))
	for _, dash := range [...]int{8, 13, 18, 23} {
		text[dash] = '-'
	}
	return unsafe.String(&text[0], len(text))
}

// hexDigits returns the eight digits of a number, one in each byte.
func hexDigits(n uint32) uint64 {
	const ones = 0x0101010101010101
	x := uint64(n)
	x = (x | x<<16) & 0x0000FFFF0000FFFF
	x = (x | x<<8) & 0x00FF00FF00FF00FF
	x = (x | x<<4) & (0x0F * ones)
	letters := (x + 6*ones) >> 4 & ones
	return x + '0'*ones + letters*('a'-'0'-10)
}
