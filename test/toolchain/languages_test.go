package toolchain

import (
	"archive/zip"
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/fstest"
)

// writeGoProxy puts the module example.com/greet where GOPROXY can name it.
func (p *project) writeGoProxy() {
	const manifest = "module example.com/greet\n"
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for name, file := range (fstest.MapFS{"go.mod": {Data: []byte(manifest)}, "greet.go": {Data: []byte("package greet\nconst Hello = \"hello\"\n")}}) {
		w, err := archive.Create("example.com/greet@v1.0.0/" + name)
		if err == nil {
			_, err = w.Write(file.Data)
		}
		if err != nil {
			p.Fatal(errors.Join(err, archive.Close()))
		}
	}
	_ = archive.Close()
	p.write("~/proxy/example.com/greet/@v/v1.0.0.zip", zipped.String())
	p.write("~/proxy/example.com/greet/@v/v1.0.0.mod", manifest)
	p.write("~/proxy/example.com/greet/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
}

func TestGo(t *testing.T) {
	p := newProject(t, "go", "make")
	p.write("go.mod", "module app\ngo 1.21\nrequire example.com/greet v1.0.0\n")
	p.write("app_test.go", `package app
import ("testing"; "example.com/greet")
func TestGreet(t *testing.T) { t.Log(greet.Hello, "from a test") }`)
	p.write("Makefile", "test:\n\tgo test -vet=off -v\n")
	p.writeGoProxy()
	p.outside("GOPROXY=file://$HOME/proxy GOSUMDB=off GOFLAGS=-modcacherw GOCACHE=$HOME/elsewhere go mod tidy")

	// The module comes from the host's cache, with no network, private or not.
	p.env = append(p.env, "GOPRIVATE=example.com")
	p.want(p.run("--env-all", "--env", "GOPROXY=off", "--", "go", "list", "-deps", "-test"), "example.com/greet")
	p.both("hello from a test", "go", "test", "-vet=off", "-v")
	p.both("hello from a test", "make")
	p.must(p.plain("sh", "-c", "go test -vet=off ."))
	p.want(p.plain("sh", "-c", "go test -vet=off ."), "(cached)")

	const poison = "touch $HOME/go/pkg/mod/example.com/poison"
	if result := p.plain("sh", "-c", poison); result.Status == 0 || exists(p.home+"/.cache/go-build") {
		t.Errorf("the host's caches were written: %+v", result)
	}
	p.outside(poison)
}

func (p *project) writeNodeProject() {
	p.write("package.json", `{"name": "app", "scripts": {"test": "rm -rf out && mkdir out && check"}}`)
	p.write("node_modules/.bin/check", "#!/usr/bin/env node\nconsole.log('checked by', process.execPath)")
}

func TestNpm(t *testing.T) {
	p := newProject(t, "npm")
	p.writeNodeProject()
	p.both("checked by", "npm", "test")
}

func TestMakeWithGcc(t *testing.T) {
	p := newProject(t, "make", "gcc", "curl")
	p.write("main.c", "#include <stdio.h>\nint main(void) { puts(\"built\" \" and ran\"); }\n")
	p.write("Makefile", "check:\n\tmkdir -p out\n\tgcc -c -o out/main.o main.c\n\tar rc out/app.a out/main.o\n\t$(CC) -o out/app out/app.a\n\tout/app\n\trm -r out\nother:\n\tcurl --version\n")
	p.both("built and ran", "make")
	p.want(p.plain("make", "other"), "libcurl")
	if result := p.guarded("make", "other"); result.Status == 0 || !strings.Contains(result.Stderr, "curl") {
		t.Errorf("a program outside make's preset: %+v", result)
	}
}

func TestCargo(t *testing.T) {
	p := newProject(t, "cargo", "gcc")
	p.write("Cargo.toml", "[package]\nname = \"app\"\nversion = \"0.1.0\"\nedition = \"2021\"\n")
	p.write("build.rs", `fn main() { println!("cargo:rustc-env=WORD=ran"); }`)
	p.write("src/main.rs", `fn main() { println!("built and {}", env!("WORD")); }`)
	p.must(p.plain("cargo", "build"))
	p.want(p.plain("target/debug/app"), "built and ran")
	p.outside("rm -r target")
	p.want(p.guarded("cargo", "run"), "built and ran")
}

func TestJava(t *testing.T) {
	p := newProject(t, "java", "javac")
	p.write("Main.java", `public class Main { public static void main(String[] args) throws Exception {
		System.out.println(java.security.MessageDigest.getInstance("SHA-256").getAlgorithm() + " " + java.nio.file.Files.createTempFile("a", "b").toFile().delete());
	} }`)
	p.must(p.plain("javac", "Main.java"))
	p.both("SHA-256 true", "java", "Main")
}

const pythonProgram = `import asyncio, multiprocessing, sys
async def echo():
    async def serve(reader, writer):
        writer.write(await reader.readline())
        writer.close()
    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    writer.write(await asyncio.to_thread(lambda: b"echoed\n"))
    return (await reader.readline()).decode().strip()
if __name__ == "__main__":
    sums = []
    for method in ("fork", "spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            sums.append(sum(pool.map(abs, [-1, -2])))
    print(asyncio.run(echo()), sums, sys.prefix)
`

func TestPython(t *testing.T) {
	p := newProject(t, "python3")
	p.write("main.py", pythonProgram)
	p.both("echoed [3, 3, 3]", "python3", "main.py")
	p.must(p.plain("python3", "-m", "venv", "--without-pip", ".venv"))
	p.want(p.plain("sh", "-c", ". .venv/bin/activate && python main.py"), "echoed [3, 3, 3] "+p.dir+"/.venv")
}

func TestACommandsOwnSocketsWork(t *testing.T) {
	p := newProject(t, "/usr/bin/python3")
	p.want(p.plain("/usr/bin/python3", "-c", `
import os, socket
for dir in "/tmp", os.environ["HOME"], ".":
    server = socket.socket(socket.AF_UNIX)
    server.bind(dir + "/.s")
    server.listen()
    socket.socket(socket.AF_UNIX).connect(dir + "/.s")
print("connected")`), "connected")
}

func TestNodeListsInterfacesWithoutNamespaces(t *testing.T) {
	p := newProject(t, "node")
	p.want(p.withoutNamespaces("node", "-p", "os.networkInterfaces().lo[0].address"), "127.0.0.1")
}

// The package imports nothing, so that no standard library has to be compiled.
func TestGoTools(t *testing.T) {
	p := newProject(t, "go")
	p.write("go.mod", "module app\ngo 1.21\n")
	p.write("lib/lib.go", "package lib\nfunc One() int { return 1 }\n")
	p.both("app/lib", "go", "list", "-export", "./lib")
	p.want(p.plain("sh", "-c", "go build -o lib.a ./lib && head -c 7 lib.a"), "!<arch>")
}
