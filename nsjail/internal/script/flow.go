package script

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Step is a call that was added to a Script.
type Step struct{ address Arg }

// Last returns the call added last.
func (s *Script) Last() Step { return Step{s.last} }

// Argument returns the address of a call's argument, counting from 0.
func (c Step) Argument(index int) Arg { return c.address + Arg(8*index) }

// Store has a call write its result to a word, which must start as zero: a
// result of zero is not written, so that of the two processes that return from
// clone only the parent writes.
func (s *Script) Store(call Step, word Arg) {
	s.point(call.address+Arg(unsafe.Offsetof(step{}.result)), word)
}

// IfZero runs the calls that add adds, in place of the rest of the script, if
// the last call returns zero.
func (s *Script) IfZero(add func()) { s.branch(unsafe.Offsetof(step{}.ifZero), add) }

// IfError is IfZero for an error that the last call does not tolerate.
func (s *Script) IfError(add func()) { s.branch(unsafe.Offsetof(step{}.ifError), add) }

// IfPositive is IfZero for a result above zero.
func (s *Script) IfPositive(add func()) {
	call := s.last
	add()
	// As if there were a step whose next field is the one for zero.
	s.last = call + Arg(unsafe.Offsetof(step{}.ifZero)) - Arg(unsafe.Offsetof(step{}.next))
}

// IgnoreError goes on with the script whatever error the last call returns.
func (s *Script) IgnoreError() {
	call := s.last
	s.Call("go on", unix.SYS_GETPID)
	s.point(call+Arg(unsafe.Offsetof(step{}.ifError)), s.last)
}

// Either runs the calls of one function or the other, as the last call succeeds
// or fails, and then goes on with the script.
func (s *Script) Either(succeeded, failed func()) {
	call := s.last
	succeeded()
	s.Call("go on", unix.SYS_GETPID)
	rest := s.Last()
	s.last = call
	s.IfError(func() { failed(); s.Jump(rest) })
	s.last = rest.address
}

func (s *Script) branch(field uintptr, add func()) {
	call := s.last
	// As if there were a step whose next field is this one.
	s.last += Arg(field) - Arg(unsafe.Offsetof(step{}.next))
	add()
	s.last = call
}

// Jump ends the script, or a branch, by going back to an earlier call.
func (s *Script) Jump(to Step) { s.point(nextField(s.last), to.address) }

// point makes a word of the script hold an address.
func (s *Script) point(word, to Arg) {
	offset := int(word - addressTag)
	binary.NativeEndian.PutUint64(s.image[offset:], uint64(to-addressTag))
	s.addresses = append(s.addresses, offset)
}
