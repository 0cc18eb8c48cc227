version: "2"
run:
  build-tags: [seccomp, guest]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # System calls return a bare Errno.
      comparison: false
    gocritic:
      disabled-checks: [appendAssign, exitAfterDefer, ifElseChain]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
    rules:
      - path: (^|/)internal/
        linters: [revive]
        text: "^exported: exported"
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
