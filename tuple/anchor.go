package tuple

// Root names the tree of one attempt at one message. The acker chooses it, and
// it is never zero.
type Root uint64

// Anchor is one edge of one tree. A tree is complete when every edge has been
// XORed into it twice: once when it was made, and once when it was acked.
type Anchor struct {
	Root Root
	Edge uint64
}
