// Package workspace keeps what a command writes from being run outside the
// sandbox later.
package workspace
