# A RAM disk, to swap to.
add_module brd
# busybox's makes no cgroup namespace.
add_program /usr/bin/unshare
