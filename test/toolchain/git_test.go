package toolchain

import (
	"strings"
	"testing"
)

func newRepository(t *testing.T) *project {
	p := newProject(t, "git")
	p.write("~/.gitconfig", "[user]\nname = Ann Example\nemail = ann@example.com\n[http]\nextraHeader = Authorization: hunter2\n")
	p.write("~/.config/git/ignore", "*.local\n")
	p.outside("git init -q && git add . && git commit -qm first")
	return p
}

func (p *project) commits() {
	p.Helper()
	for name, run := range map[string]func(...string) string{
		"plain":   func(args ...string) string { return p.must(p.plain(args...)) },
		"guarded": func(args ...string) string { return p.must(p.guarded(args...)) },
	} {
		p.write(name, "")
		p.write("ignored.local", "")
		if status := run("git", "status", "--short"); status != "?? "+name+"\n" {
			p.Errorf("%s status = %q", name, status)
		}
		run("git", "add", ".")
		run("git", "commit", "-qm", name)
		if got := p.outside("git log -1 --format='%s %an %ce' --name-only"); got != name+" Ann Example ann@example.com\n\n"+name+"\n" {
			p.Errorf("%s commit = %q", name, got)
		}
	}
}

func TestGit(t *testing.T) {
	p := newRepository(t)
	p.commits()
	p.keepsSecret(".git-credentials", ".config/git/credentials")
}

func TestGitInALinkedWorktree(t *testing.T) {
	p := newRepository(t)
	p.outside("git worktree add -q ../linked")
	p.dir = p.home + "/src/linked"
	p.commits()
}

func TestGitInASubmodule(t *testing.T) {
	p := newRepository(t)
	p.outside("git clone -q . ../library && git -c protocol.file.allow=always submodule -q add ../library part && git commit -qm part")
	p.want(p.plain("git", "submodule", "status"), " part ")
	p.dir += "/part"
	p.commits()
}

func TestRepositorysOwnIdentityWins(t *testing.T) {
	p := newRepository(t)
	p.outside("git config user.email ann@work.example")
	p.both("Ann Example <ann@work.example>", "git", "var", "GIT_AUTHOR_IDENT")
	p.want(p.plain("sh", "-c", "git config --global user.name Other && git config user.name"), "Other")
}

func TestGitIdentityWithAnUnusableCacheDirectory(t *testing.T) {
	p := newRepository(t)
	p.write("~/.cache", "a file")
	p.env = append(p.env, "TMPDIR="+t.TempDir())
	p.want(p.plain("git", "var", "GIT_AUTHOR_IDENT"), "Ann Example")
}

func TestGitsPresetRunsNoAlias(t *testing.T) {
	p := newRepository(t)
	for _, alias := range []string{"alias.x=!touch made", "alias.x=!echo >made"} {
		result := p.guarded("git", "-c", alias, "x")
		if result.Status == 0 || exists(p.dir+"/made") || strings.Contains(result.Stderr, "refused") {
			t.Errorf("%s: %+v", alias, result)
		}
		p.outside("git -c '" + alias + "' x && rm made")
	}
}
