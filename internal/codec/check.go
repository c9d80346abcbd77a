package codec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"
	"unsafe"
)

var errTooDeep = fmt.Errorf("it is cyclic, or nested more than %d deep", maxNesting)

// check finds what the type alone cannot tell: that a value is cyclic, that an interface holds a type
// which would not come back as itself, or that a time cannot be written.
func (n *plan) check(p unsafe.Pointer, depth int) error {
	switch {
	case depth > maxNesting:
		return errTooDeep
	case !n.checked:
		return nil
	}
	switch n.kind {
	case timeKind:
		return checkTime((*time.Time)(p))
	case interfaceKind:
		return checkHeld(*(*any)(p), depth)
	case structKind:
		return n.checkFields(p, depth+1)
	case mapKind:
		return n.checkEntries(p, depth+1)
	case pointerKind:
		if isNil(p) {
			return nil
		}
		return n.elem.check(*(*unsafe.Pointer)(p), depth+1)
	}
	first, count := n.elements(p)
	for i := range count {
		if err := n.elem.check(elementAt(first, i, n.elem.size), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (n *plan) checkFields(p unsafe.Pointer, depth int) error {
	for i := range n.fields {
		f := &n.fields[i]
		if !f.checked {
			continue
		}
		if err := f.check(unsafe.Add(p, f.offset), depth); err != nil {
			return err
		}
	}
	return nil
}

func (n *plan) checkEntries(p unsafe.Pointer, depth int) error {
	for key, element := range entriesAt(n.of, p) {
		if err := cmp.Or(n.key.check(key, depth), n.elem.check(element, depth)); err != nil {
			return err
		}
	}
	return nil
}

// checkHeld checks the content of an interface.
func checkHeld(held any, depth int) error {
	if depth > maxNesting {
		return errTooDeep
	}
	switch held := held.(type) {
	case nil, bool, string, float64, int64, json.Number, []byte:
	case []any:
		for _, element := range held {
			if err := checkHeld(element, depth+1); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, element := range held {
			if err := checkHeld(element, depth+1); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("an interface holds a %T, which would come back as another type: "+
			"use bool, string, float64, int64, json.Number, []byte, []any or map[string]any", held)
	}
	return nil
}
