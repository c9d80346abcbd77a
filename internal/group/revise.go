package group

import (
	"reflect"

	"github.com/holdfast/holdfast/internal/journal"
)

var views = journal.NewFormat[View]()

// revise returns the view that follows from a change, with its assignment and its versions worked
// out. It returns nil if change reports false, or if nothing has changed. It leaves before as it is.
func revise(before *View, change func(*View) bool) *View {
	next := before.clone()
	if !change(next) {
		return nil
	}
	next.assign()
	next.enrol(before)
	was := before.clone()
	is := next.clone()
	if reflect.DeepEqual(is, was) {
		return nil
	}
	next.Version++
	if !reflect.DeepEqual(is.layout(), was.layout()) {
		next.Layout = next.Version
	}
	return next
}

// encode returns the stored form. That of a view with no members lets any release found the group, and leaves it to the
// run's entry to refuse an earlier one. So a later release whose start was refused does not lock the earlier one out.
func (v *View) encode() []byte {
	if len(v.Members) == 0 {
		return journal.AsVersion1(views.Encode(*v))
	}
	return views.Encode(*v)
}

// clone also gives equal views the same form.
func (v *View) clone() *View {
	own, _ := views.Decode(views.Encode(*v)) // it has just been encoded
	return &own
}

// layout is the part of a view that decides where tuples go.
func (v *View) layout() View {
	return View{Members: v.Members, Leases: v.Leases, Run: Run{Open: v.Open}}
}
