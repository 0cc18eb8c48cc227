package nsjail

import (
	"sync/atomic"

	"github.com/spawnguard/spawnguard/internal/headstart"
	"github.com/spawnguard/spawnguard/nsjail/internal/cgroup"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
)

// spareInit was started in all namespaces, and has no plan yet.
var spareInit atomic.Pointer[launch.Init]

func init() { headstart.Begin = startSpareInit }

func startSpareInit() (cancel func()) {
	cgroup.Settle()
	// After a failure the sandbox starts its own, and explains it.
	if spare, err := launch.Start(allNamespaces); err == nil {
		spareInit.Store(spare)
	}
	return dropSpareInit
}

func dropSpareInit() {
	if spare := spareInit.Swap(nil); spare != nil {
		spare.Abort()
		spare.Release()
	}
}

func (b *builder) startInit() (*launch.Init, error) {
	// Systemd would move this process to a scope, and leave the spare behind.
	if b.namespaces() != allNamespaces || b.asksSystemd() {
		dropSpareInit()
	}
	if spare := spareInit.Swap(nil); spare != nil {
		return spare, nil
	}
	return launch.Start(b.namespaces())
}
