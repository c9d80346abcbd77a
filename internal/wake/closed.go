package wake

// IsClosed reports whether a channel on which nothing is sent has been closed. It never blocks.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
