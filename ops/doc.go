// Package ops turns a topology into a program. [Main] brings flags,
// configuration, the store, signals, progress and a closing summary.
package ops
