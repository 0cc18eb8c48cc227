package child

// This architecture has only the calls that take a directory.
const sysChmod, sysChown, sysLchown = 1<<32 - 1, 1<<32 - 2, 1<<32 - 3
