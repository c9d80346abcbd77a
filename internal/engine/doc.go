// Package engine runs one worker's part of a wired topology: it opens the components, joins
// the group, takes on and hands over partitions as the group's view says, watches over
// the tasks, and brings the run to its end or to a stop.
package engine
