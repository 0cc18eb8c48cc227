package child

import "golang.org/x/sys/unix"

const sysChmod, sysChown, sysLchown = unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN
