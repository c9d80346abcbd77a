package applied

// retired is the entries of a bucket by value whose messages have settled, but for those that are kept.
type retired struct {
	bucketID
	runs []run
	// kept is nil if none is.
	kept bitset
}

// Differing returns how many of the messages that some records have forgotten since the last call had replays that
// differed: no one delivery brought all the values that were applied. It sees only what those records had.
func Differing(records []*Record) (messages int) {
	byBucket := map[bucketID][]retired{}
	for _, r := range records {
		for _, part := range r.retired {
			byBucket[part.bucketID] = append(byBucket[part.bucketID], part)
		}
		r.retired = nil
	}
	for _, parts := range byBucket {
		if !oneDelivery(parts) {
			messages += differing(parts)
		}
	}
	return messages
}

func oneDelivery(parts []retired) bool {
	for _, part := range parts {
		if len(part.runs) > 1 || part.runs[0].delivery != parts[0].runs[0].delivery {
			return false
		}
	}
	return true
}

func differing(parts []retired) (messages int) {
	replayed := replayedMessages(parts)
	var counts tally
	eachSettled(parts, func(a arrival) {
		if replayed.has(a.message) {
			counts.count(a)
		}
	})
	var applied, most [valueBucketMessages]int
	for value, n := range counts.most {
		applied[value.message] += n
	}
	brought := map[arrival]int{}
	for a, n := range counts.brought {
		a.word = 0
		brought[a] += n
		most[a.message] = max(most[a.message], brought[a])
	}
	for message := range applied {
		if applied[message] > most[message] {
			messages++
		}
	}
	return messages
}

// replayedMessages returns those that have entries of more than one delivery.
func replayedMessages(parts []retired) bitset {
	var deliveries [valueBucketMessages]Delivery
	seen, replayed := newBitset(valueBucketMessages), newBitset(valueBucketMessages)
	eachSettled(parts, func(a arrival) {
		if seen.has(a.message) && deliveries[a.message] != a.delivery {
			replayed.add(a.message)
		}
		seen.add(a.message)
		deliveries[a.message] = a.delivery
	})
	return replayed
}

func eachSettled(parts []retired, visit func(arrival)) {
	for _, part := range parts {
		for n := range part.runs {
			r := &part.runs[n]
			for i, message := range r.messages {
				if part.kept == nil || !part.kept.has(message) {
					visit(r.arrival(i))
				}
			}
		}
	}
}
