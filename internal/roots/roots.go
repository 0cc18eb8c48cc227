// Package roots says where programs look for the authorities that they trust.
package roots

// FileVariables each name a file of certificates.
var FileVariables = []string{
	"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "CARGO_HTTP_CAINFO",
	"AWS_CA_BUNDLE", "DENO_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "npm_config_cafile", "NPM_CONFIG_CAFILE",
}

// Variables adds those that name a list of directories.
func Variables() []string {
	return append([]string{"SSL_CERT_DIR", "GIT_SSL_CAPATH"}, FileVariables...)
}

// SystemBundles are the files in which distributions keep theirs.
var SystemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}
