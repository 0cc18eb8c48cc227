package secret

import "testing"

func TestRoot(t *testing.T) {
	for name, want := range map[string]string{
		"/home/u/.ssh/keys/id_rsa":        "/home/u/.ssh",
		"/home/u/.config/gh/hosts.yml":    "/home/u/.config/gh",
		"/home/u/.cargo/credentials.toml": "/home/u/.cargo/credentials.toml",
		"/srv/app/.env.production":        "/srv/app/.env.production",
		"/srv/app/TLS.KEY":                "/srv/app/TLS.KEY",
		"/home/u/.config/tool/config":     "",
		"/home/u/src/gh/secret.go":        "",
		"/":                               "",
	} {
		if got := Root(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
