package guard

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"golang.org/x/text/unicode/norm"
)

// hashedVariables are the environment names that the hash covers, in its order.
// Any call may set them.
var hashedVariables = [...]string{"HOME", "LANG", "LC_ALL", "NODE_ENV", "PATH", "TZ", "USER"}

// CanonicalHash identifies a call for the replay window, as SHA-256 in hex.
// Spellings that differ only by Unicode compatibility forms or invisible
// characters hash alike. Of env, only HOME, LANG, LC_ALL, NODE_ENV, PATH, TZ
// and USER count.
func CanonicalHash(program string, args []string, dir string, env map[string]string) string {
	call := struct {
		Executable string      `json:"executable"`
		Args       []string    `json:"args"`
		Cwd        *string     `json:"cwd"`
		Env        [][2]string `json:"env"`
	}{Executable: normalize(program), Args: make([]string, len(args)), Env: [][2]string{}}
	for i, arg := range args {
		call.Args[i] = normalize(arg)
	}
	if dir != "" {
		call.Cwd = new(normalize(dir))
	}
	for _, name := range hashedVariables {
		if value, set := env[name]; set {
			call.Env = append(call.Env, [2]string{name, normalize(value)})
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(call) // strings always encode
	sum := sha256.Sum256(bytes.TrimSuffix(text.Bytes(), []byte("\n")))
	return hex.EncodeToString(sum[:])
}

func normalize(s string) string {
	return strings.Map(func(r rune) rune {
		if isInvisible(r) {
			return -1
		}
		return r
	}, norm.NFKC.String(s))
}

func isInvisible(r rune) bool {
	return 0x200B <= r && r <= 0x200D ||
		0x2028 <= r && r <= 0x202E ||
		0x2061 <= r && r <= 0x2064 ||
		0x2066 <= r && r <= 0x2069 ||
		r == 0xFEFF
}
