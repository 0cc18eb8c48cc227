package mcp_test

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/spawnguard/spawnguard/test/internal/mcptest"
	"github.com/spawnguard/spawnguard/test/internal/testbed"
)

const alice, bob = "the-token-of-alice", "the-token-of-robert"

// tokenFile writes these lines, or else alice's and bob's, and returns the flag for them.
func tokenFile(t *testing.T, site *mcptest.Site, lines ...string) string {
	if lines == nil {
		lines = list{"alice: " + alice, "bob:\t" + bob + "  # since May"}
	}
	testbed.WriteFile(t, site.Home+"/tokens", strings.Join(lines, "\n"), 0o600)
	return "--token-file=" + site.Home + "/tokens"
}

func TestEachUserHasTheirOwn(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server(allSets, tokenFile(t, site), site.Policy(t, object{
		"allowedRoots": list{site.Outside + "/{user}"}, "home": "work",
		"commands": object{"sh": object{"effect": "write", "mayRun": "any"}, "echo": object{}},
		"groups":   object{"readers": object{"members": list{"bob"}, "allowedRoots": list{site.Root}, "commands": object{"cat": object{}}}},
		"users":    object{"bob": object{"deniedCommands": list{"echo"}}},
	})))
	a, b := visit(t, s.Endpoint, alice), visit(t, s.Endpoint, bob)
	const places = `"$HOME" "$XDG_CACHE_HOME" ` // and the root, which follows
	equal(t, "alice's directory", a.ok("run", shell("sh", "-c", "for d in "+places+".; do echo mine > $d/note; done; pwd")).Stdout, site.Outside+"/alice\n")
	look := shell("sh", "-c", "for d in "+places+site.Outside+"/alice; do cat $d/note; done")
	equal(t, "what alice sees", a.ok("run", look).Stdout, "mine\nmine\nmine\n")
	equal(t, "what bob sees", b.ok("run", look).Stdout, "")
	b.refused("edit", edit("read", site.Outside+"/alice/note"), "outside the allowed roots")
	equal(t, "a group's root and command", b.ok("run", shell("cat", "f")).Stdout, "kept\n")
	a.refused("run", shell("cat", site.Root+"/f"), "Command not allowed")
	b.refused("run", shell("echo"), "denied")
	contains(t, b.tools()["run"].Description, "cat (read-only)", site.Outside+"/bob")
	if described := a.tools()["run"].Description; strings.Contains(described, "bob") || strings.Contains(described, "cat") {
		t.Errorf("alice is told of bob's: %s", described)
	}
	equal(t, "bob's suggestions", strings.Contains(a.call("suggest_policy_config", object{}).Text(), "cat"), false)

	once := with(guarded("sh", "-c", "true"), "blockOnReplay", true)
	a.ok("guard_exec", once)
	b.ok("guard_exec", once)
	again := visit(t, s.Endpoint, alice)
	again.refused("guard_exec", once, "made recently")
	id := a.ok("run", with(shell("sh"), "background", true)).ID
	b.refused("process", process("stop", id), "no job")
	equal(t, "bob's processes", len(b.ok("process", object{"action": "list"}).Processes), 0)
	equal(t, "alice's, from another session", again.ok("process", process("stop", id)).State, "stopped")
	first := site.Records(t)[0]
	equal(t, "the journal", first.User+", "+first.Client, "alice, session 1")
}

func TestUsersWithOneRootShareNoCache(t *testing.T) {
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server("--tools=agent", tokenFile(t, site), site.Policy(t, object{"commands": object{"sh": object{"mayRun": "any"}}})))
	count := shell("sh", "-c", `echo >> "$XDG_CACHE_HOME/n"; wc -l < "$XDG_CACHE_HOME/n"`)
	for i, token := range (list{alice, alice, bob}) {
		equal(t, token, s.Call(t.Context(), token, "run", count).Fields().Stdout, list{"1\n", "2\n", "1\n"}[i])
	}
}

// checkQuotas wants a server with the policy of quotaPolicy.
func checkQuotas(t *testing.T, server mcptest.Endpoint) {
	t.Helper()
	sleep, results := mcptest.NewSleep(), make(chan mcptest.Result)
	for range 3 {
		go func() { results <- server.Call(t.Context(), alice, "run", shell("sleep", string(sleep))) }()
	}
	for range 3 {
		mcptest.Eventually(t, "one of alice's calls runs", sleep.Running)
		equal(t, "bob's, beside it", server.Call(t.Context(), bob, "run", shell("echo", "hi")).Fields().Stdout, "hi\n")
		equal(t, "alice's that run", len(sleep.Pids()), 1)
		must(t, syscall.Kill(sleep.Pids()[0], syscall.SIGTERM))
		equal(t, "its status", (<-results).Fields().ExitCode, 143)
	}
	contains(t, server.Call(t.Context(), bob, "run", shell("echo")).Text(), "bob has made 3 calls within a minute", "maxCallsPerMinute")
	job := with(shell("sleep", string(sleep)), "background", true)
	equal(t, "alice's first job", server.Call(t.Context(), alice, "run", job).Fields().State, "running")
	contains(t, server.Call(t.Context(), alice, "run", job).Text(), "1 jobs are running already")
}

func quotaPolicy() object {
	return object{
		"maxConcurrent": 2, "commands": object{"sleep": object{}, "echo": object{}},
		"users": object{"*": object{"maxConcurrent": 1, "maxJobs": 1}, "bob": object{"maxCallsPerMinute": 3}},
	}
}

func TestQuotas(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	checkQuotas(t, mcptest.Listen(t, site.Server("--tools=agent", tokenFile(t, site), site.Policy(t, quotaPolicy()))).Endpoint)
}

// newCertificate writes one for 127.0.0.1 to the files cert and key in dir.
func newCertificate(t *testing.T, dir string) *x509.CertPool {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	public, trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), x509.NewCertPool()
	testbed.WriteFile(t, dir+"/key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})), 0o600)
	testbed.WriteFile(t, dir+"/cert", string(public), 0o644)
	trusted.AppendCertsFromPEM(public)
	return trusted
}

func TestReloading(t *testing.T) {
	t.Parallel()
	site, gate, doomed := mcptest.NewSite(t), mcptest.NewSleep(), mcptest.NewSleep()
	s := mcptest.Listen(t, site.Server(allSets, tokenFile(t, site), site.Policy(t, object{"commands": object{"sh": object{}, "sleep": object{}}})))
	a, b := visit(t, s.Endpoint, alice), visit(t, s.Endpoint, bob)
	a.ok("register_allowlist", object{"toolName": "nap", "executable": "sleep", "argsPatterns": list{}})
	running := a.begin("run", shell("sh", "-c", "sleep "+string(gate)+"; echo finished"))
	b.ok("run", with(shell("sleep", string(doomed)), "background", true))
	revoked := b.begin("run", shell("sleep", string(doomed)))
	mcptest.Eventually(t, "all run", func() bool { return gate.Running() && len(doomed.Pids()) == 2 })

	testbed.WriteFile(t, site.Home+"/policy.json", "{", 0o644)
	tokenFile(t, site, "carol: "+firstToken, "alice: "+alice)
	contains(t, s.Reload(t), "reloaded the token file", "the old one stays in force", "policy.json")
	equal(t, "a revoked token", s.Send(t.Context(), "/mcp", initialize, bearer(bob)).Status, 401)
	equal(t, "its call fails", revoked().IsError, true)
	mcptest.Eventually(t, "its job ends", doomed.Ended)
	a.ok("guard_exec", with(guarded("sleep", "0"), "toolName", "nap"))

	site.Policy(t, object{"commands": object{"cat": object{}}})
	for _, bad := range (list{"alice short", ""}) {
		tokenFile(t, site, bad)
		contains(t, s.Reload(t), "the token file was not reloaded", "reloaded the policy")
	}
	equal(t, "the new policy", a.ok("run", shell("cat", "f")).Stdout, "kept\n")
	a.refused("guard_exec", with(guarded("sleep", "0"), "toolName", "nap"), "Command not allowed")
	equal(t, "a new token", s.Call(t.Context(), firstToken, "run", shell("cat", "f")).IsError, false)
	must(t, syscall.Kill(gate.Pids()[0], syscall.SIGTERM))
	equal(t, "the call that ran throughout", running().Fields().Stdout, "finished\n")
	records := site.Records(t)
	equal(t, "its user, whose token has moved", records[len(records)-1].User, "alice")
}

func TestTokensThatAreAwayDuringAReloadStayHidden(t *testing.T) {
	site := mcptest.NewSite(t)
	s := share(t, site, "--tools=agent", "--allow=cat")
	must(t, os.Remove(site.Root+"/tokens"))
	contains(t, s.Reload(t), "the token file was not reloaded")
	testbed.WriteFile(t, site.Root+"/tokens", "Alice Smith: "+alice+"\rbob: "+bob, 0o600)
	equal(t, "the tokens, from inside", s.Call(t.Context(), firstToken, "run", shell("cat", "f", "tokens")).Fields().Stdout, "kept\n")
	s.Reload(t)
	s.Call(t.Context(), alice, "run", shell("rm"))
	equal(t, "a name with a space", site.Records(t)[2].User, "Alice Smith")
}

func TestReloadingTheCertificate(t *testing.T) {
	site := mcptest.NewSite(t)
	first := newCertificate(t, site.Home)
	s := share(t, site, "--allow=ls", "--tls-cert", site.Home+"/cert", "--tls-key", site.Home+"/key")
	shows := func(trusted *x509.CertPool) bool {
		connection, err := tls.Dial("tcp", strings.TrimPrefix(s.Base, "https://"), &tls.Config{RootCAs: trusted})
		return err == nil && connection.Close() == nil
	}
	testbed.WriteFile(t, site.Home+"/key", "", 0o600)
	contains(t, s.Reload(t), "the certificate was not reloaded")
	second := newCertificate(t, site.Home)
	equal(t, "before", fmt.Sprint(shows(first), shows(second)), "true false")
	s.Reload(t)
	equal(t, "after", fmt.Sprint(shows(first), shows(second)), "false true")
}

func newProvider(t *testing.T) *mockoidc.MockOIDC {
	provider, err := mockoidc.Run()
	must(t, err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	return provider
}

func TestAccessTokens(t *testing.T) {
	t.Parallel()
	site, provider := mcptest.NewSite(t), newProvider(t)
	s := mcptest.Listen(t, site.Server("--tools=agent", "--oidc-issuer", provider.Issuer(), "--oidc-audience=spawnguard", "--oidc-scope=run", "--oidc-user-claim=email",
		site.Policy(t, object{"allowedRoots": list{site.Outside + "/{user}"}, "commands": object{}, "groups": object{"dev": object{"commands": object{"pwd": object{}}}}})))
	claims := func(changes jwt.MapClaims) jwt.MapClaims {
		all := jwt.MapClaims{"iss": provider.Issuer(), "aud": "spawnguard", "sub": "1", "email": "../a/b@example.com", "scope": "openid run", "groups": list{"dev"}, "exp": time.Now().Add(time.Hour).Unix()}
		maps.Copy(all, changes)
		return all
	}
	sign := func(keys *mockoidc.Keypair, changes jwt.MapClaims) string {
		token, err := keys.SignJWT(claims(changes))
		must(t, err)
		return token
	}
	equal(t, "a name that is no path", s.Call(t.Context(), sign(provider.Keypair, nil), "run", shell("pwd")).Fields().Stdout, site.Outside+"/%2E.%2Fa%2Fb@example.com\n")
	equal(t, "the journal", site.Records(t)[0].User, "../a/b@example.com")
	contains(t, s.Call(t.Context(), sign(provider.Keypair, jwt.MapClaims{"groups": "other"}), "run", shell("pwd")).Text(), "Command not allowed")

	where := fmt.Sprintf(`resource_metadata="%s/.well-known/oauth-protected-resource/mcp", scope="run"`, s.Base)
	challenge := func(headers ...string) string {
		reply := s.Send(t.Context(), "/mcp", initialize, headers...)
		return fmt.Sprint(reply.Status, " ", reply.Header.Get("WWW-Authenticate"))
	}
	equal(t, "no token", challenge(), "401 Bearer "+where)
	equal(t, "no scope", challenge(bearer(sign(provider.Keypair, jwt.MapClaims{"scope": "openid"}))), `403 Bearer error="insufficient_scope", `+where)
	stranger, err := mockoidc.RandomKeypair(2048)
	must(t, err)
	unsigned, err := jwt.NewWithClaims(jwt.SigningMethodNone, claims(nil)).SignedString(jwt.UnsafeAllowNoneSignatureType)
	must(t, err)
	bad := list{"nonsense", sign(stranger, nil), unsigned}
	for _, changes := range []jwt.MapClaims{{"aud": "another"}, {"iss": "https://example.com"}, {"exp": 1}, {"exp": nil}, {"nbf": 1 << 33}, {"email": ""}, {"email_verified": false}} {
		bad = append(bad, sign(provider.Keypair, changes))
	}
	for i, token := range bad {
		equal(t, fmt.Sprint("bad token ", i), challenge(bearer(token)), `401 Bearer error="invalid_token", `+where)
	}
	for _, path := range (list{"", "/mcp"}) {
		contains(t, s.Send(t.Context(), "/.well-known/oauth-protected-resource"+path, nil).Body, `"resource":"`+s.Base+`/mcp"`, `"authorization_servers":["`+provider.Issuer()+`"]`)
	}
}

func TestASignedAndCollectedJournal(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	log := func(args ...string) int {
		cmd := exec.Command(testbed.Program("spawnguard"), append(list{"log"}, args...)...)
		cmd.Dir, cmd.Env = site.Root, site.Env
		return testbed.Run(t, cmd).Status
	}
	equal(t, "keygen", log("keygen", "key")+log("keygen", "other"), 0)
	collector, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer collector.Close()
	s := mcptest.Listen(t, site.Server("--tools=agent", "--allow=sh,cat", tokenFile(t, site), "--journal-key=key", "--journal-collector=tcp://"+collector.Addr().String()))
	s.Reload(t)
	equal(t, "the key, from inside", s.Call(t.Context(), alice, "run", shell("sh", "-c", "cat f key")).Fields().Stdout, "kept\n")
	stream, err := collector.Accept()
	must(t, err)
	defer stream.Close()
	line, err := bufio.NewReader(stream).ReadString('\n')
	must(t, err)
	contains(t, line, `"user":"alice"`)
	equal(t, "the line is the journal's", strings.HasPrefix(read(t, site.Journal+"/audit.jsonl"), line), true)
	mcptest.Eventually(t, "the head is signed", func() bool { return log("verify", "--key=key.pub") == 0 })
	must(t, s.Stop())
	equal(t, "another key", log("verify", "--key=other.pub"), 1)

	must(t, os.Remove(site.Journal+"/audit.jsonl"))
	mcptest.Start(t, site.Server("--allow=cat")).Call("execute_command", command("cat", "f"))
	equal(t, "a rewritten chain", log("verify", "--key=key.pub"), 1)
}

func TestRefusalsRotateNoCallOut(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	raw := mcptest.Start(t, site.Server(site.Policy(t, object{"maxAuditBytes": 1 << 20})))
	raw.Call("execute_command", command("cat", "f"))
	for range 300 {
		raw.Call("execute_command", command("rm", strings.Repeat("x", 20_000)))
	}
	equal(t, "the first record", site.Records(t)[0].Command, "cat")
}

func TestWritesToAJobRotateNoCallOut(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server("--tools=agent", tokenFile(t, site), site.Policy(t, object{
		"maxAuditBytes": 1 << 20, "commands": object{"cat": object{}, "sh": object{}}, "users": object{"alice": object{"maxCallsPerMinute": 5}},
	})))
	s.Call(t.Context(), bob, "run", shell("cat", "f"))
	job := s.Call(t.Context(), alice, "run", with(shell("sh", "-c", "cat", strings.Repeat("x", 30_000)), "background", true)).Fields().ID
	var last mcptest.Result
	for range 300 {
		last = s.Call(t.Context(), alice, "process", object{"action": "write", "id": job, "stdin": "x", "waitMs": 0})
	}
	contains(t, last.Text(), "maxCallsPerMinute")
	equal(t, "the first record", site.Records(t)[0].User, "bob")
}

func TestWritesToAClosedInputRotateNoCallOut(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	raw := mcptest.Start(t, site.Server("--tools=agent", site.Policy(t, object{"maxAuditBytes": 100_000, "maxAuditFiles": 3, "commands": object{"cat": object{}, "sleep": object{}}})))
	raw.Call("run", shell("cat", "f"))
	job := raw.Call("run", with(shell("sleep", string(mcptest.NewSleep())), "background", true)).Fields().ID
	raw.Call("process", object{"action": "write", "id": job, "close": true, "waitMs": 0})
	for range 900 {
		contains(t, raw.Call("process", object{"action": "write", "id": job, "stdin": "x", "waitMs": 0}).Text(), "closed")
	}
	equal(t, "the first record", site.Records(t)[0].Command, "cat")
}

func TestARefusedRegistrationKeepsTheEarlierOne(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server(allSets, tokenFile(t, site), site.Policy(t, object{"commands": object{"echo": object{}}, "users": object{"alice": object{"maxCallsPerMinute": 1}}})))
	register := func(patterns ...string) string {
		return s.Call(t.Context(), alice, "register_allowlist", object{"toolName": "n", "executable": "echo", "argsPatterns": patterns}).Text()
	}
	tier := func() string { return s.Call(t.Context(), alice, "trust_tier", object{"toolName": "n"}).Text() }
	contains(t, register("^a$"), "registered")
	before := tier()
	contains(t, register(".*"), "maxCallsPerMinute")
	equal(t, "what is registered", tier(), before)
}

func TestAFaultInASectionIsFoundAtOnce(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server("--tools=agent", tokenFile(t, site), site.Policy(t, object{"commands": object{"cat": object{}}})))
	for _, kind := range (list{"users", "groups"}) {
		site.Policy(t, object{kind: object{"*": object{"commands": object{"ls": object{"cwdPattern": strings.Repeat("/*", 10)}}}}})
		contains(t, s.Reload(t), "the policy was not reloaded", `the section "*"`)
	}
	equal(t, "the old policy", s.Call(t.Context(), alice, "run", shell("cat", "f")).Fields().Stdout, "kept\n")
}

func TestOneTokenCannotTakeEveryJob(t *testing.T) {
	t.Parallel()
	site := mcptest.NewSite(t)
	s := mcptest.Listen(t, site.Server("--tools=agent", tokenFile(t, site), site.Policy(t, object{
		"maxConcurrent": 100, "commands": object{"cat": object{}}, "users": object{"alice": object{"maxJobs": 100}},
	})))
	job := with(shell("cat"), "background", true)
	for range 64 {
		equal(t, "alice's job", s.Call(t.Context(), alice, "run", job).Fields().State, "running")
	}
	contains(t, s.Call(t.Context(), alice, "run", job).Text(), "64 jobs already")
	equal(t, "bob's job", s.Call(t.Context(), bob, "run", job).Fields().State, "running")
}
