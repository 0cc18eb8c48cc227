// Package workspace keeps what a command writes from being run outside the
// sandbox later.
//
// A [Survey] finds what programs outside would run, by name and from git's own
// data, and says how to guard each: with a wall, or with a private copy where
// honest work must write. A [Run] looks again when the command has ended. All that
// differs goes through one gate, which lets pass what is provably harmless and
// holds the rest in a stage. [Apply] puts a stage through the same gate.
package workspace
