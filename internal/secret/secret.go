// Package secret recognises, by name, where credentials are kept.
package secret

import (
	"path"
	"slices"
	"strings"
)

// Root returns the outermost part of an absolute, clean path that is named like
// a place for credentials, or "" if none is.
func Root(name string) string {
	for end := 1; end <= len(name); end++ {
		if (end == len(name) || name[end] == '/') && Is(name[:end]) {
			return name[:end]
		}
	}
	return ""
}

// Is reports whether the path itself, rather than a directory above it, is named
// like a place for credentials.
func Is(name string) bool {
	name = strings.ToLower(name)
	base := path.Base(name)
	switch base {
	case ".ssh", ".gnupg", ".pki", ".password-store", ".vault-token", ".xauthority", "keyrings", "kwalletd",
		".aws", ".azure", ".oci", ".kube", ".docker", ".terraform.d", ".terraformrc", ".s3cfg", ".boto",
		".netrc", ".authinfo", ".git-credentials", ".npmrc", ".yarnrc.yml", ".pypirc", ".pgpass", ".my.cnf",
		".mozilla", ".thunderbird", ".claude", ".claude.json", ".codex", ".gemini", ".mcp.json",
		".env", ".envrc", "secrets", ".secrets", "credentials", ".credentials", "token", ".token":
		return true
	}
	switch path.Ext(base) {
	case ".pem", ".key", ".p12", ".pfx", ".jks", ".kdbx", ".keytab", ".gpg", ".tfstate", ".ovpn":
		return true
	case ".json", ".toml", ".yaml", ".yml", ".xml", ".txt", ".db":
		if strings.Contains(base, "credential") || strings.Contains(base, "secret") || base == "auth.json" {
			return true
		}
	}
	switch path.Base(path.Dir(name)) {
	case ".config":
		return slices.Contains([]string{
			"gh", "hub", "glab-cli", "github-copilot", "gcloud", "doctl", "rclone", "sops", "op", "1password", "containers",
			"google-chrome", "chromium", "bravesoftware", "microsoft-edge", "code", "claude", "slack", "discord", "signal",
		}, base)
	case ".m2", ".gradle":
		return base == "settings.xml" || base == "settings-security.xml" || base == "gradle.properties"
	case "state":
		return base == "spawnguard"
	}
	return strings.HasPrefix(base, ".env.") || (base[0] == '.' && strings.HasSuffix(base, "_history")) ||
		slices.Contains([]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}, strings.TrimSuffix(base, "_sk"))
}
