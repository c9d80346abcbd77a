// Package group is what the workers of one run know of each other.
//
// All shared truth is one [View] in Redis, which any worker may change by
// compare-and-set. There is no master: whoever changes the view also works out
// who should hold each partition. A member's heartbeat is its lease. It is evicted when
// that expires by Redis's clock, or as soon as its subscription has vanished. That
// may be a mistake, and is safe all the same, because the store fences each partition.
//
// On a store that is not Redis, a worker is a group of one, with its view in memory.
package group
