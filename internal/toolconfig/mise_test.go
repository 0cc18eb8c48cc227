package toolconfig

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMiseKeepsOnlyChoices(t *testing.T) {
	const plain = "[tools]\nnode = '20'\n"
	for _, c := range []struct {
		text, kept string
		whole      bool
	}{
		{plain, plain, true},
		{"\ufeff[tools]\r\nnode = \"20\"\r\n", plain, true},
		{"tools.node = '20' # hunter2", plain, false},
		{plain + "[env]\nA = '''\n[tools]\nb = 'hunter2'\n'''", plain, false},
		{plain + "'pipx:git+https://hunter2@example.com/a' = '1'", plain, false},
		{plain + "'ubi:a/b[token=hunter2]' = '1'", plain, false},
		{"[tools]\ngo = [{version = '1', install_env = {A = 'hunter2'}}]", "[tools]\n[[tools.go]]\nversion = '1'\n", false},
		{"[settings]\ngithub_token = 'hunter2'\nexperimental = true", "[settings]\nexperimental = true\n", false},
		{"[tools\nhunter2", "", false},
	} {
		path := filepath.Join(t.TempDir(), "config.toml")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		var mise Mise
		if whole := mise.Add(path); whole != c.whole || mise.String() != c.kept {
			t.Errorf("%q: kept %q, whole %v", c.text, mise.String(), whole)
		}
	}
}
