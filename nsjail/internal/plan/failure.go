package plan

import "golang.org/x/sys/unix"

// A Failure is why init could not carry out a Plan.
type Failure struct {
	Text string
	// Step is the innermost thing that init was doing, to Subject.
	Step, Subject string
	// Mount, unless 0, counts from 1 to the one that failed.
	Mount int
	Errno unix.Errno
}

func (f *Failure) Error() string { return f.Text }

func (f *Failure) Is(target error) bool { return f.Errno != 0 && target == f.Errno }

// The steps, of init or of a script, that a launcher may word for itself.
const (
	StepUserNamespace = "create a user namespace"
	StepNamespaces    = "create namespaces"
	StepCapabilities  = "keep capabilities in the user namespace"
	StepJoinUser      = "join the user namespace"
	StepJoinInner     = "join the second user namespace"
	StepJoinPIDs      = "join the pid namespace"
	StepUser          = "change user"
	StepGroup         = "change group"
	StepIDMap         = "write" // followed by the file's name
	StepLoopback      = "bring up the loopback interface"
	StepHostname      = "set the host name"
	StepFirstMount    = "the first mount"
	StepPivot         = "pivot_root"

	StepFindSource   = "find the source"
	StepOpenSource   = "open the source"
	StepSameSource   = "find the descriptor's file at its path"
	StepAttach       = "attach"
	StepParents      = "reach its directory"
	StepTarget       = "open it"
	StepIsLink       = "it is a symbolic link"
	StepNotDirectory = "it is not a directory"
	StepIsDirectory  = "it is a directory"
	StepNotLink      = "it is not a symbolic link"
	StepOtherLink    = "it is a link to"
	StepContent      = "copy its content"
	StepOverlay      = "make an overlay with"
	StepNoMount      = "find a mount at"

	StepLimitNamespaces  = "limit user namespaces"
	StepInnerNamespace   = "create the inner user namespace"
	StepNoUserNamespaces = "user namespaces can still be created"
	StepChdir            = "enter the working directory"
	StepSession          = "start a session"
	StepFilter           = "install a seccomp filter"
	StepExecute          = "execute"
	// These two are followed by the file's index.
	StepOpenLock = "open lock "
	StepLock     = "take lock "
)
