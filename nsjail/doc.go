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
// main. There is no cgo, and separate Cmds may be used concurrently.
package nsjail
