package replay

// fence is a partition's owner, and the last write that it applied.
type fence struct {
	epoch uint64
	token string
	seq   uint64
}

func (f *fence) claim(token string) (epoch uint64) {
	if f.token != token {
		*f = fence{epoch: f.epoch + 1, token: token}
	}
	return f.epoch
}

// admit reports whether w must be applied, and if so counts it.
func (f *fence) admit(w Write) (apply bool, err error) {
	switch {
	case w.Epoch > f.epoch:
		return false, ErrRolledBack
	case w.Epoch < f.epoch || w.Token != f.token:
		return false, ErrFenced
	case w.Seq <= f.seq:
		return false, nil
	case w.Seq > f.seq+1:
		return false, ErrRolledBack
	}
	f.seq++
	return true, nil
}
