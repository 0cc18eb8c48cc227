package seccomp

import _ "embed" // for go:embed

var (
	//go:embed bpf/amd64/default.bpf
	defaultProgram string
	//go:embed bpf/amd64/nested.bpf
	nestedProgram string
	//go:embed bpf/amd64/no-privileged-files.bpf
	noPrivilegedFilesProgram string
	//go:embed bpf/amd64/no-sockets.bpf
	noSocketsProgram string
	//go:embed bpf/amd64/no-unix-sockets.bpf
	noUnixSocketsProgram string
	//go:embed bpf/amd64/no-metadata.bpf
	noMetadataProgram string
	//go:embed bpf/amd64/no-truncate.bpf
	noTruncateProgram string
	//go:embed bpf/amd64/no-memfd.bpf
	noMemfdProgram string
	//go:embed bpf/amd64/no-host-processes.bpf
	noHostProcessesProgram string
	//go:embed bpf/amd64/no-setuid.bpf
	noSetuidProgram string
	//go:embed bpf/amd64/refer-processes.bpf
	referProcessesProgram string
	//go:embed bpf/amd64/refer-processes-and-metadata.bpf
	referProcessesAndMetadataProgram string
)
