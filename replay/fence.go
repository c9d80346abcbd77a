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
	switch ours := w.Token == f.token && w.Epoch == f.epoch; {
	case ours && w.Seq <= f.seq:
		return false, nil
	case ours && w.Seq == f.seq+1, w.Restore && (ours || w.Epoch > f.epoch):
		*f = fence{w.Epoch, w.Token, w.Seq}
		return true, nil
	case ours || w.Epoch > f.epoch:
		return false, ErrRolledBack
	}
	return false, ErrFenced
}
