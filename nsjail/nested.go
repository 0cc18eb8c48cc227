package nsjail

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/denial"
	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail/internal/launch"
	"github.com/spawnguard/spawnguard/nsjail/internal/plan"
	"github.com/spawnguard/spawnguard/seccomp"
)

// What a command that makes its own sandboxes is spared, besides Landlock.
const (
	missingNamespaceFilter = "namespace-filter"
	missingProcMasks       = "proc-masks"
	missingReguarding      = "reguarding"
	missingGitConfig       = "git-config"
	missingRoot            = "root"
)

func (b *builder) checkNested() error {
	switch {
	case b.nested && b.noNamespaces != nil:
		return fmt.Errorf("sandboxes within this one %w without namespaces (%w)", ErrUnenforceable, b.noNamespaces)
	case b.lendsRoot && !launch.MaySwitchUser():
		return fmt.Errorf("sandboxes within this one %w for a uid 0 that cannot become another user", ErrUnenforceable)
	case b.lendsRoot && b.stage != "":
		return cannotLend(errors.New("its writes are staged"))
	}
	return nil
}

func cannotLend(reason error) error {
	return denial.Wanting(denial.User, "", fmt.Errorf("sandboxes within root's %w, as %w", ErrUnenforceable, reason))
}

func (b *builder) planNested() error {
	missing := b.sandbox.missing
	b.plan.Nested = true
	missing[missingNamespaceFilter] = "the command can make user namespaces, and in them reach more of the kernel, such as its mount and firewall code"
	missing[missingProcMasks] = "all of /proc that the user may read is visible, such as the names of their keys"
	missing[missingReguarding] = "a hidden or protected file that is replaced from outside stays open to the sandboxes that the command had made by then; what git runs is put back afterwards"
	missing[missingGitConfig] = "git's configuration and hooks are read-only, where they would have private copies"
	if !b.lendsRoot {
		return nil
	}
	missing[missingRoot] = fmt.Sprintf("the command runs as uid %d, to which root's shared files seem to belong, and cannot set extended attributes", launch.Nobody)
	// Outside, its files are root's. NoSetuid would not do: bubblewrap needs openat2.
	b.addFilter(seccomp.NoPrivilegedFiles.Filter())
	b.sandbox.refusesSetuid = true
	for i := range b.plan.Mounts {
		m := &b.plan.Mounts[i]
		readOnly := m.Attr&unix.MOUNT_ATTR_RDONLY != 0
		if m.Kind != plan.Bind || m.Stored || readOnly && (hostpath.IsKernel(m.Source) || hostpath.IsSystem(m.Source)) {
			continue
		}
		tree, err := launch.LentMount(m.Source, m.Attr)
		if err != nil && !readOnly {
			return cannotLend(fmt.Errorf("%s cannot be mounted with other owners: %w", m.Source, err))
		} else if err == nil { // otherwise it can read there what everyone can
			m.Kind, m.Tree = plan.Attach, b.attachAndClose(tree)
		}
	}
	return nil
}
