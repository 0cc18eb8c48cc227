package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spawnguard/spawnguard/mcp"
	"github.com/spawnguard/spawnguard/profiles"
)

// reloadOn reads each file again by itself, so that a fault in one cannot hold back
// a revocation in another. shared is nil on stdio.
func (f *flags) reloadOn(hangups <-chan os.Signal, server *mcp.Server, first *profiles.Policy, shared *sharedServer) {
	report := func(what string, err error) {
		if err != nil {
			say("the " + what + " was not reloaded, and the old one stays in force: " + err.Error())
		} else {
			say("reloaded the " + what)
		}
	}
	for range hangups {
		if shared != nil && shared.hasTokenFile {
			report("token file", f.http.reloadTokens(server, shared))
		}
		if f.http.certFile != "" {
			report("certificate", f.http.readCertificate(shared))
		}
		report("policy", f.reloadPolicy(server, first))
	}
}

func (f *flags) reloadPolicy(server *mcp.Server, first *profiles.Policy) error {
	policy, err := f.loadPolicy()
	if err != nil {
		return err
	}
	// Without its file the next source would be taken, which may allow more.
	if policy.Source != first.Source || policy.Origin != first.Origin {
		return fmt.Errorf("it would come from %s, not %s; restart the server for that", policy.Origin, first.Origin)
	}
	if policy.AuditLogDir != first.AuditLogDir || policy.MaxAuditFiles != first.MaxAuditFiles || policy.MaxAuditBytes != first.MaxAuditBytes {
		say("the journal's place and size change only with a restart")
	}
	return server.SetPolicy(policy)
}

// reloadTokens takes an empty file for one that is being written.
func (f *httpFlags) reloadTokens(server *mcp.Server, shared *sharedServer) error {
	text, err := f.tokenText()
	if err != nil {
		return err
	}
	if text == "" && shared.hasTokens {
		return errors.New("it is empty; to revoke every token, leave only a # comment")
	}
	tokens := tokenLines(text)
	if err = server.SetTokens(tokens); err == nil {
		shared.hasTokens = len(tokens) > 0
	}
	return err
}
