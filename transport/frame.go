package transport

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/holdfast/holdfast/replay"
)

// A frame is a version and a kind; its sender, its link and its number there, each in
// 8 bytes; a body; and a CRC-32C that starts from that of the group's name.
const (
	frameVersion  = 2
	headerBytes   = 2 + 3*8
	checksumBytes = 4
)

type kind byte

const (
	// A ping only shows a worker that its own subscription works, and a note belongs to no link.
	pingFrame kind = iota
	noteFrame
	// A link's frames are numbered from 1. The first has its name, and a message is any
	// number of parts and then an end. A probe repeats the latest number, and asks for a reply.
	openFrame
	partFrame
	endFrame
	probeFrame
	closeFrame
	// Replies are numbered on their own. A reset says that the link is broken.
	replyFrame
	resetFrame
	// A fragment is a part of a frame that is too large for the wire. In place of a link it has that
	// frame's size, and in place of a number its own offset there.
	fragmentFrame
	kinds
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// WorkerID names a member of a group. It is random, and never zero.
type WorkerID = replay.WorkerID

type frame struct {
	kind      kind
	from      WorkerID
	link, seq uint64
	body      []byte
}

func (f frame) encode(seed uint32) []byte {
	b := append(make([]byte, 0, headerBytes+len(f.body)+checksumBytes), frameVersion, byte(f.kind))
	for _, word := range [...]uint64{uint64(f.from), f.link, f.seq} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	b = append(b, f.body...)
	return binary.LittleEndian.AppendUint32(b, crc32.Update(seed, castagnoli, b))
}

// decodeFrame reports false for one that is damaged, or of another group or version.
func decodeFrame(b []byte, seed uint32) (frame, bool) {
	end := len(b) - checksumBytes
	if end < headerBytes || b[0] != frameVersion || kind(b[1]) >= kinds {
		return frame{}, false
	}
	if crc32.Update(seed, castagnoli, b[:end]) != binary.LittleEndian.Uint32(b[end:]) {
		return frame{}, false
	}
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(b[2+8*i:]) }
	return frame{kind(b[1]), WorkerID(word(0)), word(1), word(2), b[headerBytes:end]}, true
}

// replyHeader begins the body of a reply, with each field in 8 bytes. The receiver's own bytes follow.
type replyHeader struct {
	// consumed is how many frames the receiver has taken in all.
	consumed uint64
	perTuple time.Duration
}

const replyHeaderBytes = 16

func (h replyHeader) put(body []byte) {
	binary.LittleEndian.PutUint64(body, h.consumed)
	binary.LittleEndian.PutUint64(body[8:], uint64(h.perTuple))
}

func cutReplyHeader(body []byte) (h replyHeader, rest []byte, ok bool) {
	if len(body) < replyHeaderBytes {
		return h, nil, false
	}
	h.consumed = binary.LittleEndian.Uint64(body)
	h.perTuple = time.Duration(binary.LittleEndian.Uint64(body[8:]))
	return h, body[replyHeaderBytes:], true
}
