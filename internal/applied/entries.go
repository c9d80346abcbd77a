package applied

import (
	"encoding/binary"
	"slices"

	"github.com/holdfast/holdfast/internal/field"
)

// This file has the stored forms of a run's entries.

// appendNumbers adds entries by number: whether their words vary, the common word, the step to each message from
// the one before, and if they vary, the same for each word. Most steps to a message take one byte.
func appendNumbers(dst []byte, r *run) []byte {
	varies := min(len(r.words), 1)
	dst = binary.AppendUvarint(append(dst, byte(varies)), r.common)
	var last uint16
	for _, message := range r.messages {
		if step := (message - last) % numberBucketMessages; step < 0x80 {
			dst = append(dst, byte(step))
		} else {
			dst = binary.AppendUvarint(dst, uint64(step))
		}
		last = message
	}
	word := r.common
	for _, next := range r.words {
		dst = binary.AppendUvarint(dst, next-word)
		word = next
	}
	return dst
}

func readNumbers(r *field.Reader, n uint64) (entries run) {
	varies := r.Number() != 0
	entries.common = r.Number()
	var message uint64
	for ; n > 0 && r.Err == nil; n-- {
		message = (message + r.Number()) % numberBucketMessages
		entries.messages = append(entries.messages, uint16(message))
	}
	word := entries.common
	for i := 0; varies && i < len(entries.messages); i++ {
		word += r.Number()
		entries.words = append(entries.words, word)
	}
	return entries
}

// An entry by value starts with 16 bits. From the lowest, they are: whether the rest of the hash follows, in
// restBytes; the step from the message before, or farStep if the message follows in a byte; and the hash's slot.
const (
	hasRest   = 1
	stepShift = 1
	farStep   = 3
	slotShift = 3

	slotBits        = 13
	dictionarySlots = 1 << slotBits
	restShift       = 1 + slotBits
	restBytes       = 7
	// mostEntryBytes includes the byte that the writer of the rest overshoots by.
	mostEntryBytes = 2 + 1 + restBytes + 1
)

// dictionary shortens the hashes that come again within one stored value, as those of a text's
// words do. The writer and the reader each keep the latest hash of every slot. Hashes are odd.
type dictionary [dictionarySlots]uint64

func slotOf(hash uint64) uint16 { return uint16(hash >> 1 % dictionarySlots) }

// appendValues adds entries by value. Most take two bytes if values come again, and nine if not.
func (d *dictionary) appendValues(dst []byte, r *run) []byte {
	end := len(dst)
	dst = slices.Grow(dst, len(r.messages)*mostEntryBytes)
	dst = dst[:cap(dst)]
	var last uint16
	for i, message := range r.messages {
		hash := r.word(i)
		slot, step := slotOf(hash), min(message-last, farStep)
		var isNew uint16
		if d[slot] != hash {
			isNew = hasRest
		}
		d[slot] = hash
		last = message
		// All is written, and what is not needed is overwritten, since no branch on it could be predicted.
		entry := (*[mostEntryBytes]byte)(dst[end:])
		binary.LittleEndian.PutUint16(entry[:], slot<<slotShift|step<<stepShift|isNew)
		entry[2] = byte(message)
		size := 2 + (step+1)/(farStep+1)
		binary.LittleEndian.PutUint64(entry[size:], hash>>restShift)
		end += int(size + isNew*restBytes)
	}
	return dst[:end]
}

func (d *dictionary) readValues(r *field.Reader, n uint64) (entries run) {
	var message uint8
	for ; n > 0 && r.Err == nil; n-- {
		start := readInteger(r, 2)
		slot, step := start>>slotShift, start>>stepShift&farStep
		message += uint8(step)
		if step == farStep {
			message = uint8(readInteger(r, 1))
		}
		if start&hasRest != 0 {
			d[slot] = readInteger(r, restBytes)<<restShift | slot<<1
		}
		entries.add(uint16(message), d[slot]|1)
	}
	return entries
}

// readVersion1 reads entries by value as version 1 of the format has them: the message's
// byte, and then either a hash in 8 bytes, or twice its slot in 2.
func (d *dictionary) readVersion1(r *field.Reader, n uint64) (entries run) {
	for ; n > 0 && r.Err == nil; n-- {
		message, start := readInteger(r, 1), readInteger(r, 2)
		if start&1 == 1 {
			d[slotOf(start)] = readInteger(r, 6)<<16 | start
		}
		entries.add(uint16(message), d[slotOf(start)]|1)
	}
	return entries
}

// readInteger reads up to 8 bytes, of which the lowest is first.
func readInteger(r *field.Reader, bytes uint64) uint64 {
	var whole [8]byte
	copy(whole[:], r.Bytes(bytes))
	return binary.LittleEndian.Uint64(whole[:])
}
