package toolconfig

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// publicURL returns an HTTP address without its user, password and query, or ""
// for anything else.
func publicURL(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || (parsed.Scheme != "http" && parsed.Scheme != "https") || parsed.Host == "" {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()
}

// GoSettings are the go command's variables, from the environment and from what
// "go env -w" has saved.
type GoSettings struct{ home, saved string }

// Go reads the go command's settings.
func (u User) Go() GoSettings {
	return GoSettings{u.Home, u.readTrusted(cmp.Or(os.Getenv("GOENV"), u.configFile("go/env")))}
}

// Get returns one variable.
func (s GoSettings) Get(name string) string {
	return cmp.Or(os.Getenv(name), lookup(s.saved, "", name))
}

// ModuleCache returns the directory of downloaded modules.
func (s GoSettings) ModuleCache() string {
	first, _, _ := strings.Cut(s.Get("GOPATH"), ":")
	return cmp.Or(s.Get("GOMODCACHE"), filepath.Join(cmp.Or(first, filepath.Join(s.home, "go")), "pkg/mod"))
}

// Proxy returns GOPROXY without credentials.
func (s GoSettings) Proxy() string {
	var out strings.Builder
	for rest := cmp.Or(s.Get("GOPROXY"), "https://proxy.golang.org,direct"); rest != ""; {
		entry, separator := rest, ""
		if end := strings.IndexAny(rest, ",|"); end >= 0 {
			entry, separator = rest[:end], rest[end:end+1]
		}
		rest = rest[len(entry)+len(separator):]
		if entry = strings.TrimSpace(entry); entry != "direct" && entry != "off" {
			if !strings.Contains(entry, "://") {
				entry = "https://" + entry
			}
			entry = publicURL(entry)
		}
		if entry != "" {
			out.WriteString(entry + separator)
		}
	}
	return cmp.Or(strings.TrimRight(out.String(), ",|"), "off")
}

// A Registry is where npm fetches packages from.
type Registry struct {
	// Key is "registry", or "@scope:registry".
	Key, URL string
}

// NPMRegistries returns the registries that the user has configured. Of two
// with one key, the later holds.
func (u User) NPMRegistries() (registries []Registry) {
	add := func(key, address string) {
		if address = publicURL(address); address != "" {
			registries = append(registries, Registry{key, address})
		}
	}
	for a := range assignments(u.npmrc()) {
		if a.name == "registry" || (strings.HasPrefix(a.name, "@") && strings.HasSuffix(a.name, ":registry")) {
			add(a.name, a.value)
		}
	}
	add("registry", cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY")))
	return registries
}

func (u User) npmrc() string {
	return u.readTrusted(cmp.Or(os.Getenv("npm_config_userconfig"), os.Getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(u.Home, ".npmrc")))
}

// NPMCertificates returns the file of authorities that npm is configured with, or "".
func (u User) NPMCertificates() string { return u.certificates(lookup(u.npmrc(), "", "cafile")) }

// PipCertificates is the same for pip.
func (u User) PipCertificates() string { return u.certificates(u.pipSetting("PIP_CERT", "cert")) }

// CargoCertificates is the same for cargo.
func (u User) CargoCertificates() string {
	file := filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(u.Home, ".cargo")), "config.toml")
	return u.certificates(cmp.Or(os.Getenv("CARGO_HTTP_CAINFO"), lookup(u.readTrusted(file), "http", "cainfo")))
}

// PipIndex returns the index that the user has configured for pip, or "".
func (u User) PipIndex() string { return publicURL(u.pipSetting("PIP_INDEX_URL", "index-url")) }

func (u User) pipSetting(variable, name string) string {
	value := os.Getenv(variable)
	for _, file := range []string{u.configFile("pip/pip.conf"), filepath.Join(u.Home, ".pip/pip.conf")} {
		text := u.readTrusted(file)
		value = cmp.Or(value, lookup(text, "install", name), lookup(text, "global", name))
	}
	return value
}

// UVIndex returns the default index that the user has configured for uv, or "".
func (u User) UVIndex() string {
	index := cmp.Or(os.Getenv("UV_DEFAULT_INDEX"), os.Getenv("UV_INDEX_URL"))
	for _, file := range []string{u.configFile("uv/uv.toml"), "/etc/uv/uv.toml"} {
		text := u.readTrusted(file)
		for table := range strings.SplitSeq(text, "[[index]]") {
			if lookup(table, "", "default") == "true" {
				index = cmp.Or(index, lookup(table, "", "url"))
			}
		}
		index = cmp.Or(index, lookup(text, "", "index-url"))
	}
	return publicURL(index)
}

// IsHarmlessCargoConfig reports whether a cargo configuration exists and shows
// no sign of holding a credential. Cargo takes its mirrors from no other place,
// and finds its downloaded crates only under the mirror's name.
func IsHarmlessCargoConfig(path string) bool {
	text := strings.ToLower(read(path))
	for _, sign := range []string{"token", "secret", "passw", "credential", "auth", "[env", "env.", "env ", "env=", "@", "?"} {
		if strings.Contains(text, sign) {
			return false
		}
	}
	return text != ""
}
