package task

import (
	"github.com/holdfast/holdfast/internal/flow"
)

// NewOutput returns an output of a bolt, for values of type T.
//
//go:noinline
func NewOutput[T any](name string) *Output {
	o := &Output{Output: flow.NewOutput[T](name)}
	o.emitter = func(outlets *flow.Outlets) any { return flow.NewEmitter[T](outlets) }
	o.relay = func(to emitFunc) any { return flow.NewRelay[T](to) }
	return o
}
