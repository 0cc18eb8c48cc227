module github.com/spawnguard/spawnguard

go 1.26.0

require github.com/spf13/cobra v1.10.2

require (
	github.com/bmatcuk/doublestar/v4 v4.10.7 // indirect
	github.com/mark3labs/mcp-go v1.6.0 // indirect
	golang.org/x/text v0.45.0 // indirect
)

require (
	github.com/inconshreveable/mousetrap v1.1.0 // indirect
	github.com/spf13/pflag v1.0.9 // indirect
	golang.org/x/sys v0.50.0
)
