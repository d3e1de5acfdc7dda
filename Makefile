LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
# Most tests wait, so many can share a core. Each package starts servers of its own.
TEST := go test -race -count=1 -parallel 8
# Not under the checkout or a home folder: as root, Postgres runs as another user, who must be able to read it.
NEWEST ?= /tmp/warren-newest-servers-$(shell id -u)
FUZZ_TIME ?= 30s

VERSION := $(shell git describe --tags --always --dirty 2>/dev/null)
PREFIX ?= /usr/local
DIST := dist
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# What an application may import. Unlike the binaries, it also compiles for Windows.
LIBRARY := . $(wildcard ./warrentest ./warrenprom ./warrenotel)
# graphile-worker, a peer in the benchmark, needs Node.js 22.18.
NODE_IS_RECENT := node -e 'const [a, b] = process.versions.node.split("."); process.exit(a > 22 || a == 22 && b >= 18 ? 0 : 1)'

.PHONY: build install dist servers demo test lint bench chaos test-matrix fuzz

build: ## bin/warren-producer and bin/warren-worker
	VERSION="$(VERSION)" scripts/build.sh bin

install: ## both binaries and their completions, under PREFIX; DESTDIR is for packagers
	@VERSION="$(VERSION)" DESTDIR="$(DESTDIR)" scripts/install.sh "$(PREFIX)"

dist: ## an archive in DIST for each of PLATFORMS, and their checksums
	@VERSION="$(VERSION)" scripts/dist.sh "$(DIST)" $(PLATFORMS)

servers: ## install PostgreSQL and RabbitMQ if they are missing
	@scripts/install-servers.sh

demo: servers ## a library catalogue under a burst of changes, with a flaky job and a killed worker
	go run ./examples/holds

test: ## every test, with the race detector, against real servers
	@scripts/install-servers.sh --for-tests
	$(TEST) -p 2 $$(go list ./... | grep -v /conformance)
	$(TEST) ./conformance # alone, because it holds Warren to promised times

lint: $(LINT) ## gofmt, go vet and golangci-lint, on code and tests; and that it compiles for macOS and Windows
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	cd bench && go vet ./...
	GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 go vet -trimpath ./...
	cd bench && GOOS=darwin GOARCH=arm64 CGO_ENABLED=0 go vet -trimpath ./...
	GOOS=windows GOARCH=amd64 CGO_ENABLED=0 go build -trimpath $(LIBRARY)
	$(LINT) run
	cd bench && ../$(LINT) run

bench: servers ## Warren beside River and graphile-worker; BENCH_FLAGS=-h lists the options
	@if ! $(NODE_IS_RECENT) 2>/dev/null && command -v micromamba >/dev/null && scripts/install-node.sh "$(CURDIR)/bin/node"; \
		then PATH="$(CURDIR)/bin/node/bin:$$PATH"; fi; \
		cd bench && go run . $(BENCH_FLAGS)

chaos: servers ## a million jobs through 200 faults; CHAOS_FLAGS=-h lists the options
	go run ./chaos $(CHAOS_FLAGS)

test-matrix: ## the conformance suite through PgBouncer, and on the newest servers that Warren supports
	@scripts/install-servers.sh --for-tests
	@scripts/install-newest-servers.sh $(NEWEST)
	WARREN_TEST_PGBOUNCER=1 $(TEST) ./conformance
	PATH="$(NEWEST)/bin:$$PATH" $(TEST) -p 1 ./conformance . ./internal/store ./migrations

fuzz: ## each fuzz test for FUZZ_TIME; `make test` runs only their seeds
	@grep -rH '^func Fuzz' --include='*_test.go' . | sed -E 's|/[^/]*:func (Fuzz[A-Za-z]*).*| \1|' | while read -r dir name; do \
		echo "$$dir $$name"; go test "$$dir" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) || exit 1; done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@
