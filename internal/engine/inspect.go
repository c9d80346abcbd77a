package engine

// Stats is the root package's Stats, which explains the fields.
type Stats struct {
	Accepted, Completed, Replayed, Dead, Dropped, Pending, Duplicates int64

	Trees    int
	Bounded  bool
	Progress float64
}

// Stats may be called once the run is ready.
func (r *Run) Stats() Stats {
	stats := Stats{Trees: r.worker.Trees.Len(), Bounded: r.graph.bounded()}
	for i, s := range r.sources {
		c := s.Counts()
		if i < len(r.graph.Spouts) {
			stats.Accepted += c.Accepted
			stats.Completed += c.Completed
		}
		stats.Replayed += c.Replayed
		stats.Dead += c.Dead
		stats.Dropped += c.Dropped
		stats.Pending += c.Pending
	}
	for _, b := range r.states {
		stats.Duplicates += b.Status().Duplicates
	}
	for _, s := range r.graph.Spouts {
		progress := s.Input().Progress
		if progress == nil {
			stats.Progress = 0
			break
		}
		stats.Progress += progress() / float64(len(r.graph.Spouts))
	}
	return stats
}
