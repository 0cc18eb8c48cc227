package profiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spawnguard/spawnguard/internal/hostpath"
	"github.com/spawnguard/spawnguard/nsjail"
)

func withToolchains(spec nsjail.Spec) nsjail.Spec {
	AddToolchains(&spec)
	return spec
}

func cacheFrom(t *testing.T, dir string, spec nsjail.Spec) string {
	t.Chdir(dir)
	return strings.Join(withToolchains(spec).Caches, " ")
}

func furnishHome(t testing.TB) string {
	home := newHome(t)
	create(t, home, ".pyenv/shims/", ".pyenv/versions/", ".rustup/toolchains/", ".cargo/bin/", ".cargo/registry/", ".cargo/credentials.toml",
		"go/pkg/mod/", "jdk/bin/java", "jdk/release", ".ssh/", "app/.git/")
	t.Setenv("PATH", home+"/.pyenv/shims:"+home+"/.cargo/bin:"+home+"/jdk/bin:/usr/bin")
	return home
}

func TestToolchainsAreSharedReadOnly(t *testing.T) {
	home := furnishHome(t)
	spec := withToolchains(nsjail.Spec{})
	equal(t, "read-only", spec.ReadOnly, []string{home + "/.pyenv", home + "/jdk", home + "/.rustup", home + "/go/pkg/mod", home + "/.cargo/registry"})
	equal(t, "writable", spec.Writable, nil)
	equal(t, "GOMODCACHE", envOf(spec, "GOMODCACHE"), spec.Caches[0]+"/go/pkg/mod")
	create(t, home, "go/pkg/mod/cache/download/golang.org/toolchain/")
	equal(t, "GOMODCACHE with a downloaded toolchain", envOf(withToolchains(nsjail.Spec{}), "GOMODCACHE"), home+"/go/pkg/mod")
	equal(t, "GOCACHE", envOf(spec, "GOCACHE"), spec.Caches[0]+"/go-build")

	hidden := withToolchains(nsjail.Spec{Hidden: []string{"../.cargo", home + "/go"}})
	equal(t, "beside --hide", hidden.ReadOnly, []string{home + "/.pyenv", home + "/jdk", home + "/.rustup"})
}

func TestWorkspaceWidensNothing(t *testing.T) {
	home := newHome(t)
	create(t, home, ".ssh/id secret", ".ssh/versions/", ".ssh/shims/", "app/go-env GOMODCACHE="+home+"/.ssh", "app/gitconfig [core]\nexcludesFile=~/.ssh/id")
	symlink(t, home+"/.ssh", home+"/app/tool")
	symlink(t, home+"/app", home+"/alias")
	symlink(t, "app/gitconfig", home+"/.gitconfig")
	t.Setenv("JAVA_HOME", home+"/app/tool")
	t.Setenv("RUSTUP_HOME", home+"/alias/tool")
	t.Setenv("XDG_CACHE_HOME", home+"/app/tool")
	t.Setenv("GOENV", home+"/app/go-env")
	t.Setenv("GOROOT", home)
	t.Setenv("PATH", home+"/app/tool/shims")
	create(t, home, "app/go.mod")
	spec := withToolchains(nsjail.Spec{})
	equal(t, "shared", slices.Concat(spec.ReadOnly, spec.Writable, spec.Caches), nil)
}

func TestSymlinkPlantedInTheCacheDirectoryIsNotFollowed(t *testing.T) {
	home := furnishHome(t)
	cache := cacheFrom(t, home+"/app", nsjail.Spec{})
	if err := os.Remove(cache); err != nil {
		t.Fatal(err)
	}
	symlink(t, home+"/.ssh", cache)
	equal(t, "cache", cacheFrom(t, home+"/app", nsjail.Spec{}), "")
}

func TestOneCacheAProjectAndNoneElsewhere(t *testing.T) {
	home := newHome(t)
	create(t, home, ".git/", "plain/", "loose/go.mod", "loose/inner/", "repo/.git/", "repo/a/b/")
	for _, dir := range []string{"/", home, home + "/plain", home + "/loose/inner"} {
		equal(t, "cache of "+dir, cacheFrom(t, dir, nsjail.Spec{}), "")
	}
	if hostpath.Exists(home + "/.cache") {
		t.Error("a run outside any project left a directory")
	}
	repo := cacheFrom(t, home+"/repo", nsjail.Spec{})
	equal(t, "cache of a subdirectory", cacheFrom(t, home+"/repo/a/b", nsjail.Spec{}), repo)
	equal(t, "cache of another user", cacheFrom(t, home+"/repo", nsjail.Spec{User: &nsjail.User{UID: 1}}), "")
	for what, other := range map[string]string{
		"another project": cacheFrom(t, home+"/loose", nsjail.Spec{}),
		"a read-only run": cacheFrom(t, home+"/repo", nsjail.Spec{ReadOnly: []string{"."}}),
		"a staged run":    cacheFrom(t, home+"/repo", nsjail.Spec{Stage: "stage"}),
	} {
		if other == repo || !hostpath.IsDir(other) || !hostpath.Within(other, home+"/.cache/spawnguard") {
			t.Errorf("%s has the cache %q, and the project %q", what, other, repo)
		}
	}
}

func TestCacheOfADeletedProjectIsSwept(t *testing.T) {
	home := newHome(t)
	create(t, home, "gone/.git/", "kept/.git/", "new/.git/", "outside/file")
	gone, kept := cacheFrom(t, home+"/gone", nsjail.Spec{}), cacheFrom(t, home+"/kept", nsjail.Spec{})
	create(t, gone, "go/module/file")
	symlink(t, home+"/outside", gone+"/link")
	if os.Chmod(gone+"/go/module", 0o500) != nil || os.RemoveAll(home+"/gone") != nil {
		t.Fatal("cannot set up")
	}
	cacheFrom(t, home+"/new", nsjail.Spec{})
	equal(t, "what exists", []bool{hostpath.Exists(filepath.Dir(gone)), hostpath.Exists(kept), hostpath.Exists(home + "/outside/file")}, []bool{false, true, true})
}

func TestOperatorsVariablesStayAndInheritedCachesMove(t *testing.T) {
	home := furnishHome(t)
	t.Setenv("GOCACHE", home+"/host-cache")
	spec := withToolchains(nsjail.Spec{Env: []string{"GOCACHE=" + home + "/host-cache", "npm_config_cache=/tmp/chosen"}})
	equal(t, "inherited", envOf(spec, "GOCACHE"), spec.Caches[0]+"/go-build")
	equal(t, "chosen", envOf(spec, "npm_config_cache"), "/tmp/chosen")
}

func TestNetworkGivesTheProjectItsOwnStores(t *testing.T) {
	home := furnishHome(t)
	t.Setenv("GOPROXY", "https://user:secret@proxy.example/go,direct")
	local := "file://" + home + "/go/pkg/mod/cache/download"
	online := withToolchains(nsjail.Spec{AllowHosts: []string{"proxy.example"}})
	cache := online.Caches[0]
	equal(t, "GOMODCACHE", envOf(online, "GOMODCACHE"), cache+"/go/pkg/mod")
	equal(t, "CARGO_HOME", envOf(online, "CARGO_HOME"), cache+"/cargo")
	equal(t, "GOPROXY", envOf(online, "GOPROXY"), "https://proxy.example/go|"+local+",direct")

	create(t, cache, "go/pkg/mod/", "cargo/registry/")
	offline := withToolchains(nsjail.Spec{})
	equal(t, "CARGO_HOME afterwards", envOf(offline, "CARGO_HOME"), cache+"/cargo")
	equal(t, "GOPROXY afterwards", envOf(offline, "GOPROXY"), local+",https://proxy.example/go,direct")

	for list, want := range map[string]string{"off": "L,off", "direct": "L,direct", "a,b": "a,b|L", "a|direct": "a|L,direct"} {
		equal(t, list, insertGoProxy(list, "L"), want)
	}
}

func TestDropCache(t *testing.T) {
	furnishHome(t)
	spec := specOf(t, parse(t, `{"allowedRoots": ["app"], "commands": {"sh": {"mayRun": "any"}}}`, File), "sh")
	dropped := spec
	DropCache(&dropped)
	if len(dropped.Caches) > 0 || dropped.AllowExec != nil || envOf(dropped, "GOCACHE") != "/tmp/.cache/go-build" || !hostpath.Within(envOf(spec, "GOCACHE"), spec.Caches[0]) {
		t.Errorf("before %+v\nafter %+v", spec, dropped)
	}
}

func BenchmarkAddToolchains(b *testing.B) {
	create(b, furnishHome(b), ".gitconfig [user]\nname = A\nemail = a@example.com")
	for b.Loop() {
		withToolchains(nsjail.Spec{})
	}
}

func TestConfigurationIsProtectedBeforeItExists(t *testing.T) {
	home := newHome(t)
	places := []string{home + "/.config/spawnguard", home + "/.mac-shell-mcp"}
	equal(t, "with --rw ~", withToolchains(nsjail.Spec{Writable: []string{home}}).Protected, places)
	equal(t, "under another source", load(t, Options{Allow: []string{"ls"}}).Protected, places)
}

func TestCommonDirectoriesAreNobodysToolchain(t *testing.T) {
	newHome(t)
	for _, dir := range []string{"/", "/tmp", "/var/tmp", "/home", "/etc", "/dev/shm"} {
		t.Setenv("JAVA_HOME", dir)
		equal(t, dir, withToolchains(nsjail.Spec{}).ReadOnly, nil)
	}
}
