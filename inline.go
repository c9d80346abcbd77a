package holdfast

import (
	_ "math/bits" // these have the small functions that the path of a tuple calls
	_ "sync"
	_ "sync/atomic"

	_ "github.com/zeebo/xxh3" // and so has this

	"github.com/holdfast/holdfast/bolt"
	_ "github.com/holdfast/holdfast/internal/batch" // and these
	_ "github.com/holdfast/holdfast/internal/codec"
	_ "github.com/holdfast/holdfast/internal/loop"
	"github.com/holdfast/holdfast/spout"
)

// The generic leaves, such as an emit, are compiled in the user's package. There the compiler inlines only what
// that package imports, or what one of its imports has inlined. This instance of the leaves never runs, and is
// not linked. It is here for that inlining, which is worth a tenth of the speed.
var _ = func(t *Topology) {
	in := Spout(t, "", spout.Slice([]string{}))
	Bolt(in, "", bolt.Count[string]())
	Bolt(in, "", bolt.Map[string, string](nil))
	Bolt(in, "", bolt.Sink[string](nil))
}
