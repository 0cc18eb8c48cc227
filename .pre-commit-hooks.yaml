- id: spawnguard-scan
  name: spawnguard-scan
  description: Finds outside input that reaches a command, in JavaScript, TypeScript, Python and Go.
  language: golang
  # A tool and the command that it reaches are often in different files.
  entry: spawnguard-scan scan . --severity-floor high --format text
  pass_filenames: false
  files: \.([cm]?[jt]s|[jt]sx|py|go)$
