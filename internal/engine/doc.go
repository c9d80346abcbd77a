// Package engine runs a wired topology in one process: it opens the components,
// watches over them, and brings the run to its end or to a stop.
package engine
