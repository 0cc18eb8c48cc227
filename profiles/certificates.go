package profiles

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/internal/roots"
	"github.com/spawnguard/spawnguard/internal/secret"
)

// grantCertificates passes on the authorities of a company that inspects its traffic.
func (g *granter) grantCertificates() {
	for _, name := range roots.Variables() {
		value := os.Getenv(name)
		if !slices.ContainsFunc(filepath.SplitList(value), func(path string) bool { return !g.shareCertificates(path) }) {
			g.setDefault(name, value)
		}
	}
}

// shareCertificates reports whether the command can now read them.
func (g *granter) shareCertificates(path string) bool {
	return filepath.IsAbs(path) && (hostpath.IsSystem(hostpath.Real(path)) && hostpath.IsSystem(path) || hostpath.WithinAny(path, g.workspace) ||
		g.outside(path) != "" && !mayBePlanted(path) && holdsOnlyCertificates(path) && g.share(path))
}

// mayBePlanted reports a link that a command in another project could have pointed at
// a file which has a token beside its certificate.
func mayBePlanted(path string) bool {
	real, repository := hostpath.Real(path), hostpath.Repository(filepath.Dir(path))
	amongSecrets := secret.Root(filepath.Dir(real)) != secret.Root(filepath.Dir(path)) || secret.Is(real) && filepath.Ext(real) != ".pem"
	return real != filepath.Clean(path) && (amongSecrets || repository != "" && !hostpath.Within(real, hostpath.Real(repository)))
}

// holdsOnlyCertificates keeps out a private key, which people store in the same
// file or beside it.
func holdsOnlyCertificates(path string) bool {
	entries, err := os.ReadDir(path)
	if err != nil {
		return isCertificateFile(path)
	}
	return !slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return !isCertificateFile(filepath.Join(path, entry.Name())) })
}

func isCertificateFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 16*mib {
		return false
	}
	text, _ := os.ReadFile(path)
	return bytes.Contains(text, []byte("CERTIFICATE-----")) && !bytes.Contains(text, []byte("PRIVATE KEY"))
}
