package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// putOffCollection stops the garbage collector until the function that it returns
// is given the size of the source. The first collection then comes at ten times
// that size, or at 200 MiB. A scan keeps about as much, so earlier ones free little.
func putOffCollection() func(sourceBytes int64) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	usual := debug.SetGCPercent(-1)
	return func(sourceBytes int64) {
		const startingHeap = 4 << 20 // which the percentage scales
		debug.SetGCPercent(int(100 * max(10*sourceBytes, 200<<20) / startingHeap))
		runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
	}
}
