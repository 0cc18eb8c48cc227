# docs/development.md describes the targets.

PROGRAMS := $(notdir $(wildcard cmd/*))
# The net and os/user packages must not call the C library in a static program.
STATIC := -trimpath -tags netgo,osusergo -ldflags '-s -w -linkmode external -extldflags -static'
PURE_GO := ./nsjail/... ./seccomp ./profiles ./audit/journal ./guard/... ./mcp/... ./cmd/spawnguard ./cmd/spawnguard-mcp
GUEST_TESTS := ./test/confinement ./test/cgroup ./test/neighbours ./test/stock ./test/systemd ./test/apparmor
ARM64_TESTS := ./test/confinement ./test/packages ./seccomp
BIN := bin
PREFIX ?= /usr/local

export PATH := $(CURDIR)/.cache/bin:$(PATH):/usr/sbin:/sbin
WITH_PROGRAMS := hack/with-programs.sh

.NOTPARALLEL:
.PHONY: build build-arm64 install deps lint cross test test-host test-race test-other-user test-guest test-arm64 bench soak dist clean

# The programs that start sandboxes link no C library, which would slow each launch.
build:
	@hack/deps.sh build
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o $(BIN)/ ./cmd/spawnguard ./cmd/spawnguard-mcp
	CGO_ENABLED=1 go build $(STATIC) -o $(BIN)/ ./cmd/spawnguard-scan

build-arm64:
	@hack/deps.sh arm64
	GOARCH=arm64 CC=aarch64-linux-gnu-gcc $(MAKE) build BIN=.cache/arm64/bin

# Builds nothing, so that it can run under sudo.
install:
	install -D -t $(DESTDIR)$(PREFIX)/bin $(addprefix bin/,$(PROGRAMS))

deps:
	@hack/deps.sh test

test: lint cross test-host test-other-user test-race test-guest test-arm64

lint: deps
	@unformatted=$$(git ls-files -co --exclude-standard '*.go' | grep -v /testdata/ | xargs gofmt -l); \
		test -z "$$unformatted" || { echo "gofmt would change:" $$unformatted; exit 1; }
	go build ./...
	go vet ./...
	go vet -tags seccomp,guest ./...
	golangci-lint run --allow-serial-runners

cross: build-arm64
	CGO_ENABLED=0 go build $(PURE_GO)
	CGO_ENABLED=0 GOARCH=arm64 go build -trimpath $(PURE_GO)

# With the tag, hack/genfilters checks that the embedded filters are current.
test-host: deps build
	$(WITH_PROGRAMS) go test -count=1 -tags seccomp ./...

# The generators and the packaging need a Go toolchain that the user can run.
test-other-user: deps build
	$(WITH_PROGRAMS) hack/test-other-user.sh $$(go list ./... | grep -v -e /hack/ -e /test/packages)

test-race: deps build
	$(WITH_PROGRAMS) go test -count=1 -race $$(go list ./... | grep -v -e /test/ -e /hack/)

test-guest: deps build
	CGO_ENABLED=0 go test -count=1 -timeout 40m -tags guest -exec $(CURDIR)/hack/vm/run.sh $(GUEST_TESTS) $(TESTFLAGS)

test-arm64: deps build-arm64
	GOARCH=arm64 CGO_ENABLED=0 go test -count=1 -timeout 40m -trimpath -tags guest -exec $(CURDIR)/hack/vm/run.sh $(ARM64_TESTS) $(TESTFLAGS)

# The programs are installed, as their peers are: the page cache holds a file
# that the linker has just written in small pieces, which take longer to map.
bench: build
	@hack/deps.sh bench
	$(MAKE) -s install DESTDIR=.cache/installed PREFIX=
	go run ./hack/bench $(BENCHFLAGS)
	go run ./hack/buildbench -spawnguard .cache/installed/bin/spawnguard
	go run ./hack/scanbench

# The guest adds cgroups, and has no Redis for the team's replicas.
soak: deps build
	SPAWNGUARD_SOAK=full $(WITH_PROGRAMS) go test -count=1 -v -timeout 1h ./test/soak
	$(MAKE) test-guest GUEST_TESTS=./test/soak TESTFLAGS='-v -skip TestATeam'

dist: build
	@hack/deps.sh dist
	hack/dist.sh dist

clean:
	rm -rf bin dist
