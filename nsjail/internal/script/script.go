// Package script starts processes that run a prepared list of system calls.
//
// Go cannot run code between clone and execve, and os/exec copies the caller's
// page tables whenever it makes a user namespace. A script is plain data, built
// with ordinary Go, which a few lines of assembly walk in a process that shares
// the caller's memory. A call that fails is reported by name.
package script

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An Arg is a number, or the address of data added to a Script.
type Arg int64

// addressTag marks an Arg as an offset into the script's image. Numbers of that
// size must be passed inside [Script.Bytes].
const addressTag Arg = 1 << 62

func (a Arg) isAddress() bool { return a >= addressTag }

// A step is one system call as the assembly reads it.
//
//nolint:unused // the fields are read there
type step struct {
	args      [6]uint64
	trap      uint64
	tolerated uint64 // an errno that is no failure
	failure   uint64 // address of the record to write if the call fails
	reportFD  uint64
	next      uint64
	result    uint64 // where to store a result above zero, if anywhere
	ifZero    uint64 // stands in for next, if set, after a result of zero
	ifError   uint64 // where to go, if set, rather than fail
}

// FailureSize is the length of a failure record: an errno, then the name of the
// step, padded with zeros.
const FailureSize = 64

// A Script is a list of system calls, usually ending in execve. If one fails,
// its process writes a failure record to ReportFD and exits.
type Script struct {
	// ReportFD applies to the calls added after it is set.
	ReportFD int

	image       []byte
	addresses   []int // offsets of the words that hold addresses
	first, last Arg
	lastName    string
	lastFailure Arg
}

// Bytes adds data to the script and returns its address.
func (s *Script) Bytes(data []byte) Arg {
	address := s.here()
	s.image = append(s.image, data...)
	return address
}

// String adds a C string.
func (s *Script) String(text string) Arg {
	address := s.here()
	s.image = append(append(s.image, text...), 0)
	return address
}

// Strings adds a null-terminated array of C strings.
func (s *Script) Strings(texts []string) Arg {
	pointers := make([]Arg, len(texts)+1)
	for i, text := range texts {
		pointers[i] = s.String(text)
	}
	return s.Words(pointers...)
}

// Words adds a structure made of 64-bit fields.
func (s *Script) Words(words ...Arg) Arg {
	address := s.here()
	for _, word := range words {
		if word.isAddress() {
			s.addresses = append(s.addresses, len(s.image))
			word -= addressTag
		}
		s.image = binary.NativeEndian.AppendUint64(s.image, uint64(word))
	}
	return address
}

// Value adds a structure that holds no pointers.
func Value[T any](s *Script, value T) Arg {
	return s.Bytes(unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)))
}

// Reserve makes room for a long script at once: each new page costs a fault.
func (s *Script) Reserve(size int) { s.image = slices.Grow(s.image, size) }

func (s *Script) here() Arg {
	if s.image == nil {
		s.image = make([]byte, 0, 2048)
	}
	s.image = append(s.image, make([]byte, -len(s.image)&7)...)
	return addressTag + Arg(len(s.image))
}

// Call adds a system call. The name says what it does, for errors.
func (s *Script) Call(name string, trap Arg, args ...Arg) { s.Try(0, name, trap, args...) }

// Try adds a system call that may fail with the tolerated errno.
func (s *Script) Try(tolerated unix.Errno, name string, trap Arg, args ...Arg) {
	s.chain(s.step(tolerated, name, trap, args))
}

func (s *Script) step(tolerated unix.Errno, name string, trap Arg, args []Arg) Arg {
	if name != s.lastName {
		var record [FailureSize]byte
		copy(record[8:], name)
		s.lastName, s.lastFailure = name, s.Bytes(record[:])
	}
	var a [6]Arg
	copy(a[:], args)
	return s.Words(a[0], a[1], a[2], a[3], a[4], a[5], trap, Arg(tolerated), s.lastFailure, Arg(s.ReportFD), 0, 0, 0, 0)
}

func (s *Script) chain(next Arg) {
	if s.first == 0 {
		s.first = next
	} else {
		s.point(nextField(s.last), next)
	}
	s.last = next
}

func nextField(of Arg) Arg { return of + Arg(unsafe.Offsetof(step{}.next)) }

// appendLinked appends the image, made to run at base.
func (s *Script) appendLinked(to []byte, base uint64) []byte {
	start := len(to)
	to = append(to, s.image...)
	for _, offset := range s.addresses {
		word := to[start+offset:]
		binary.NativeEndian.PutUint64(word, binary.NativeEndian.Uint64(word)+base)
	}
	return to
}

func (s *Script) entry(base uint64) uint64 { return base + uint64(s.first-addressTag) }

// MaxDescriptors is how many descriptors one message can carry (SCM_MAX_FD).
const MaxDescriptors = 253

// Await adds calls that read a [Script.Continuation] from a stream socket into
// buffer, up to end of file. Descriptors sent along take the lowest free
// numbers. A [Script.Jump] to the step returned runs it, or exits if none came.
func (s *Script) Await(socket int, buffer []byte) Step {
	const name = "receive the command"
	jump := s.step(0, name, unix.SYS_GETPID, nil)
	control := make([]byte, unix.CmsgSpace(4*MaxDescriptors))
	header := s.Words(0, 0, s.Words(nextField(jump), 8), 1, s.Bytes(control), Arg(len(control)), 0)
	s.Call(name, unix.SYS_RECVMSG, Arg(socket), header, unix.MSG_WAITALL)
	s.Call(name, unix.SYS_RECVFROM, Arg(socket), Arg(Address(buffer)), Arg(len(buffer)), unix.MSG_WAITALL)
	return Step{jump}
}

// Continuation encodes the script for a process that awaits it with a buffer at
// base. Every step follows its data, so a cut message runs nothing that is cut.
func (s *Script) Continuation(base uint64) []byte {
	message := slices.Grow([]byte(nil), 8+len(s.image))
	return s.appendLinked(binary.NativeEndian.AppendUint64(message, s.entry(base)), base)
}

// Address returns where a buffer starts.
func Address(buffer []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&buffer[0]))) }

// A Failure is a call that failed.
type Failure struct {
	Name  string
	Errno unix.Errno
}

func (f *Failure) Error() string { return f.Name + ": " + f.Errno.Error() }
func (f *Failure) Unwrap() error { return f.Errno }

// ParseFailure decodes a failure record.
func ParseFailure(record [FailureSize]byte) *Failure {
	return &Failure{string(bytes.TrimRight(record[8:], "\x00")), unix.Errno(binary.NativeEndian.Uint64(record[:]))}
}
