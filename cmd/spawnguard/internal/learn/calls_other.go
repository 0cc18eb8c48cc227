//go:build !amd64

package learn

func legacyPathArguments() []pathArgument { return nil }
