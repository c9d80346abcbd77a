package replay

import (
	"encoding/binary"

	"github.com/holdfast/holdfast/internal/redisroute"
)

// No command is larger than the strictest of the managed services allows: Redis itself can be
// set to refuse an argument over 1 MiB, ElastiCache Serverless takes 3,999 arguments, and Upstash 10 MB.
const (
	maxPieceBytes = redisroute.MaxArgumentBytes
	// maxArguments leaves room for a script, its keys and its header.
	maxArguments = 3900
	// maxRequestBytes lets a full segment of 4 MiB go in one request.
	maxRequestBytes = 5 << 20
	// A string of up to maxPackedBytes shares a piece with its neighbours.
	maxPackedBytes = 1 << 10
)

// The kinds of piece, as write.lua knows them.
const (
	// packedPiece is a MessagePack array of short strings.
	packedPiece = 'p'
	// partPiece is a part of a long string, which the next piece continues.
	partPiece = '+'
	// endPiece is a long string, or the last part of one.
	endPiece = '.'
)

// The MessagePack types that are used, and the sizes of their headers.
const (
	msgpackArray32, arrayHeaderBytes = 0xdd, 5
	msgpackStr16, stringHeaderBytes  = 0xda, 3
)

// pieces is the strings of a write, as arguments that are neither long nor many.
type pieces struct {
	kinds  []byte
	bodies [][]byte
}

// cutWrite returns the keys that w deletes, and then the keys and values that it puts. Long values are not copied.
func cutWrite(w Write) pieces {
	var p pieces
	for _, key := range w.Deletes {
		addString(&p, key)
	}
	for _, e := range w.Puts {
		addString(&p, e.Key)
		addString(&p, e.Value)
	}
	return p
}

func addString[S string | []byte](p *pieces, s S) {
	if len(s) > maxPackedBytes {
		p.addLong([]byte(s))
		return
	}
	last := len(p.bodies) - 1
	if last < 0 || p.kinds[last] != packedPiece || len(p.bodies[last])+stringHeaderBytes+len(s) > maxPieceBytes {
		emptyArray := make([]byte, arrayHeaderBytes, 128)
		emptyArray[0] = msgpackArray32
		p.add(packedPiece, emptyArray)
		last++
	}
	array := p.bodies[last]
	binary.BigEndian.PutUint32(array[1:], binary.BigEndian.Uint32(array[1:])+1)
	array = binary.BigEndian.AppendUint16(append(array, msgpackStr16), uint16(len(s)))
	p.bodies[last] = append(array, s...)
}

func (p *pieces) addLong(s []byte) {
	for len(s) > maxPieceBytes {
		p.add(partPiece, s[:maxPieceBytes])
		s = s[maxPieceBytes:]
	}
	p.add(endPiece, s)
}

func (p *pieces) add(kind byte, body []byte) {
	p.kinds = append(p.kinds, kind)
	p.bodies = append(p.bodies, body)
}

// nextRequest returns the first pieces, as many as fit one request.
func nextRequest(bodies [][]byte) [][]byte {
	bytes := 0
	for i, body := range bodies {
		bytes += len(body)
		if i == maxArguments || bytes > maxRequestBytes {
			return bodies[:i]
		}
	}
	return bodies
}
