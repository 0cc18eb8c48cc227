package proxy

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/sys/unix"

	"github.com/spawnguard/spawnguard/internal/environ"
	"github.com/spawnguard/spawnguard/internal/roots"
)

const (
	bundlePath    = "/run/spawnguard/certificates.pem"
	javaStorePath = "/run/spawnguard/certificates.jks"
	javaPassword  = "changeit" // Java's usual one; the store holds no secret
)

// An authority vouches, for one run, for the hosts of its credentials and no others.
// Its key is never written anywhere.
type authority struct {
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

func newAuthority(hosts rules) (_ *authority, err error) {
	a := &authority{}
	if a.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	if a.leafKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	template := certificateTemplate("authority for one run, " + rand.Text()[:8])
	template.IsCA, template.MaxPathLenZero, template.KeyUsage, template.PermittedDNSDomainsCritical = true, true, x509.KeyUsageCertSign, true
	for _, host := range hosts {
		if bits := host.addr.BitLen(); bits > 0 {
			template.PermittedIPRanges = append(template.PermittedIPRanges, &net.IPNet{IP: host.addr.AsSlice(), Mask: net.CIDRMask(bits, bits)})
		} else {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, host.host)
		}
		if host.isLoopback() {
			template.PermittedDNSDomains = append(template.PermittedDNSDomains, "localhost")
		}
	}
	// A kind of name that no constraint mentions would be free.
	if template.PermittedDNSDomains == nil {
		template.PermittedDNSDomains = []string{"spawnguard.invalid"}
	}
	if template.PermittedIPRanges == nil {
		template.PermittedIPRanges = []*net.IPNet{{IP: make(net.IP, net.IPv4len), Mask: net.CIDRMask(32, 32)}}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key)
	if err == nil {
		a.root, err = x509.ParseCertificate(signed)
	}
	return a, err
}

// certificateTemplate has no common name, which some clients take for a host's.
func certificateTemplate(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"spawnguard"}, OrganizationalUnit: []string{name}},
		NotBefore: now.AddDate(0, 0, -1), NotAfter: now.AddDate(1, 0, 0), BasicConstraintsValid: true,
	}
}

func (a *authority) certificate(t target) (*tls.Certificate, error) {
	template := certificateTemplate("proxy")
	template.KeyUsage, template.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if t.addr.IsValid() {
		template.IPAddresses = []net.IP{t.addr.AsSlice()}
	} else {
		template.DNSNames = []string{t.host}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.root, a.leafKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: a.leafKey}, err
}

// addFiles adds bundles of the authority and all that a command with the
// environment env trusts already.
func (a *authority) addFiles(files map[string]string, env []string) error {
	var sources []string
	for _, name := range roots.SystemBundles {
		if real, err := filepath.EvalSymlinks(name); err == nil && !slices.Contains(sources, real) {
			sources = append(sources, real)
		}
	}
	bundles := append(slices.Clone(sources), bundlePath) // the system's, for programs that read no variable
	for _, variable := range roots.FileVariables {
		if name := environ.Get(env, variable); name != "" && !slices.Contains(sources, name) {
			sources = append(sources, name)
		}
	}
	var bundle, javaStore bytes.Buffer
	store, seen := keystore.New(), map[string]bool{}
	add := func(certificate []byte) {
		if !seen[string(certificate)] {
			seen[string(certificate)] = true
			// Neither can fail: one writes to memory, and the other has its type and content.
			_ = pem.Encode(&bundle, &pem.Block{Type: "CERTIFICATE", Bytes: certificate})
			_ = store.SetTrustedCertificateEntry(strconv.Itoa(len(seen)), keystore.TrustedCertificateEntry{
				CreationTime: a.root.NotBefore, Certificate: keystore.Certificate{Type: "X.509", Content: certificate},
			})
		}
	}
	add(a.root.Raw)
	for _, name := range sources {
		// Block by block, as a private key may be stored among them.
		for block, rest := pem.Decode(readBundle(name)); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" && len(block.Bytes) > 0 {
				add(block.Bytes)
			}
		}
	}
	for _, name := range bundles {
		files[name] = bundle.String()
	}
	err := store.Store(&javaStore, []byte(javaPassword))
	files[javaStorePath] = javaStore.String()
	return err
}

// readBundle does not wait on a pipe that a command left in a file's place.
func readBundle(name string) []byte {
	file, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(file, 16<<20))
	return text
}

func trustVariables(current []string) (env []string) {
	for _, name := range roots.FileVariables {
		env = append(env, name+"="+bundlePath)
	}
	const java = " -Djavax.net.ssl.trustStore=" + javaStorePath + " -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=" + javaPassword
	return append(env, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(environ.Get(current, "JAVA_TOOL_OPTIONS")+java))
}
