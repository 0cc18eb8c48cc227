name: spawnguard
version: ${VERSION}
arch: ${ARCH}
section: admin
priority: optional
maintainer: The spawnguard authors <maintainers@spawnguard.invalid>
license: MIT
description: |
  Run commands that you do not trust in a kernel sandbox
  spawnguard confines a command with namespaces, Landlock, seccomp and cgroups.
  It comes with an MCP server for guarded commands, and a scanner that finds
  unsafe command execution in source code.
contents:
  - src: tree
    dst: /usr
    type: tree
rpm:
  buildhost: localhost
overrides:
  deb:
    scripts:
      postinstall: postinst
      preremove: prerm
