package toolconfig

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func newUser(t *testing.T, files map[string]string) User {
	home, _ := filepath.EvalSymlinks(t.TempDir())
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); name != "PATH" {
			t.Setenv(name, "")
			_ = os.Unsetenv(name)
		}
	}
	for name, text := range files {
		write(t, filepath.Join(home, name), text)
	}
	return User{Home: home}
}

func write(t *testing.T, path, text string) {
	if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o644) != nil {
		t.Fatal("cannot write", path)
	}
}

func git(t *testing.T, dir string, env []string, args ...string) string {
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, append(env, "GIT_CONFIG_NOSYSTEM=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v: %s", args, err, out)
	}
	return string(out)
}

const awkwardGitConfig = "\ufeff# note\r\n[User]\r\n  NAME = \"Ann \\\"A\\\" O'Neil \" Zoë ; who\r\n" +
	"[user] email=ann@\\\nexample.com\n" +
	"[credential \"https://example.com\"]\n helper = store\n[http]\n extraHeader = Authorization: SECRET\n" +
	"[url \"https://SECRET@example.com/\"]\n insteadOf = https://example.com/\n[alias]\n x = \"!echo SECRET #\"\n" +
	"[commit]\n gpgsign\n[pull]\n rebase\n[core]\n excludesFile = ~/ignore\n" +
	"[include]\n path = .gitconfig.d/local\n[includeIf \"gitdir:~/work/\"]\n path = ~/.gitconfig.d/work\n"

func TestGitSeesTheSameIdentityAndNoSecret(t *testing.T) {
	user := newUser(t, map[string]string{
		".gitconfig":         awkwardGitConfig,
		".config/git/config": "[user]\nname = Overruled\n[init]\ndefaultBranch = trunk\n",
		".gitconfig.d/local": "[core]\nautocrlf = input\n[github]\ntoken = SECRET",
		".gitconfig.d/work":  "[user]\nemail = ann@work.example\nsigningKey = SECRET",
		"ignore":             ".env\n",
	})
	files, ignore := user.Git()
	copies := filepath.Join(user.Home, "copies")
	for _, file := range files {
		if strings.Contains(file.Text, "SECRET") || strings.Contains(file.Text, "credential") || strings.Contains(file.Text, "gpgsign") {
			t.Errorf("%s has:\n%s", file.Name, file.Text)
		}
		write(t, filepath.Join(copies, file.Name), file.Text)
	}
	if ignore != ".env\n" {
		t.Errorf("ignore patterns = %q", ignore)
	}
	for _, repository := range []string{"work/a", "play/b"} {
		git(t, user.Home, nil, "init", repository)
		dir := filepath.Join(user.Home, repository)
		for _, key := range []string{"user.name", "user.email", "init.defaultBranch", "core.autocrlf", "pull.rebase"} {
			args := []string{"config", "--type=bool-or-str", key}
			want := git(t, dir, []string{"HOME=" + user.Home}, args...)
			if got := git(t, dir, []string{"GIT_CONFIG_GLOBAL=" + filepath.Join(copies, GitConfigName)}, args...); got != want {
				t.Errorf("%s in %s = %q, want %q", key, repository, got, want)
			}
		}
	}
}

func TestGitIncludeLoopEnds(t *testing.T) {
	user := newUser(t, map[string]string{".gitconfig": "[user]\nname=A\n[include]\npath=.gitconfig\npath=.gitconfig"})
	if files, _ := user.Git(); len(files) != 1 || strings.Count(files[0].Text, "name") > maxGitFiles {
		t.Errorf("files = %q", files)
	}
}

func TestRegistriesLoseTheirCredentials(t *testing.T) {
	user := newUser(t, map[string]string{
		".npmrc":               "; note\r\nregistry = https://ann:SECRET@npm.example/all/\r\n@corp:registry=\"https://corp.example/\"\n//npm.example/:_authToken=SECRET\n@bad:registry=${URL}",
		".config/pip/pip.conf": "[global]\nindex-url = https://ann:SECRET@pip.example/simple?key=SECRET\n",
		".config/uv/uv.toml":   "[[index]]\nurl = \"https://extra.example\"\n[[index]]\nurl = \"https://SECRET@uv.example/simple\" # ours\ndefault = true\n",
		".config/go/env":       "GOPROXY=ann:SECRET@go.example|file:///private,direct\nGOPATH=/first:/second\n",
	})
	got := []any{user.NPMRegistries(), user.PipIndex(), user.UVIndex(), user.Go().Proxy(), user.Go().ModuleCache()}
	want := []any{
		[]Registry{{"registry", "https://npm.example/all/"}, {"@corp:registry", "https://corp.example/"}},
		"https://pip.example/simple", "https://uv.example/simple", "https://go.example|direct", "/first/pkg/mod",
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestIsHarmlessCargoConfig(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	for text, want := range map[string]bool{
		"[source.crates-io]\nreplace-with = \"m\"\n[source.m]\nregistry = \"sparse+https://m.example/\"": true,
		"[registry]\ntoken = \"x\"":                        false,
		"[source.m]\nregistry = \"https://a:b@m.example\"": false,
		"[env]\nKEY = \"x\"":                               false,
		"":                                                 false,
	} {
		if write(t, path, text); IsHarmlessCargoConfig(path) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}
