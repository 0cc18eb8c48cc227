// Package nsjail runs a command that you do not trust, so that the Linux kernel
// decides what it can read, write, run and reach.
//
// It is used like os/exec: make a [Cmd] with [Command], set the fields of its
// [Spec], and call Run, or Start and Wait. Each call gets new user, mount, pid,
// network, ipc, uts and cgroup namespaces, a Landlock ruleset, a seccomp filter
// and, where one is delegated, a cgroup. Where namespaces are forbidden it runs
// under Landlock and seccomp alone, and the [Report] says what is missing.
//
// The sandbox's init is the calling program, executed again. Importing this
// package is all that takes: it takes over during package initialisation, before
// main and before any package that imports os. A package that imports only the
// likes of syscall may be initialised again there, with /dev/null for its streams
// and an almost empty environment. If the program is killed during a call, another
// copy finishes with the workspace, and initialises more packages to do so.
//
// There is no cgo, and separate Cmds may be used concurrently.
package nsjail
