// Package faults injects faults into a running topology, to show how it copes.
//
// Faults are written as a comma-separated list of PLACE:KIND=AMOUNT, such as
// "split:error=0.05,write:slow=20ms". A place is a bolt, or * for every bolt, and
// an amount is a share from 0 to 1, unless it says otherwise:
//
//	error       the call returns an error; error=1 is an outage
//	panic       the call panics
//	hang        the call waits until its context is cancelled
//	slow        each call first waits for a duration
//	flaky       the call fails, but only at a message's first attempt
//	poison      the call fails for that share of the messages, at every attempt
//	forget      a manual bolt's Ack does nothing, so the tuple stays held
//	drop        the tuple vanishes before the bolt gets it
//	drop-acks   the ack vanishes on its way to the acker
//
// There are three more places:
//
//	@store:error      a write to the pending store is refused
//	@store:drop-acks  a write is made, but its reply is lost
//	@store:slow       each write first waits for a duration
//	@acker:wipe       a shard forgets its trees, at once and then at this interval
//	@link:drop        a frame to another worker vanishes
//	@link:duplicate   a frame to another worker is sent twice
//
// The item seed=N makes each task's choices repeat from run to run. Without it
// a seed is picked, and logged. A topology that is run without an [Injector]
// has no code of this package in its path.
package faults
