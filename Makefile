LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)
# One package at a time, because each starts its own servers. Most tests wait, so many can share a core.
TEST := go test -race -count=1 -p 1 -parallel 8
# Not under the checkout or a home folder: as root, Postgres runs as another user, who must be able to read it.
NEWEST ?= /tmp/warren-newest-servers-$(shell id -u)
FUZZ_TIME ?= 30s

.PHONY: build servers demo test lint bench chaos test-matrix fuzz

build: ## bin/warren-producer and bin/warren-worker
	go build -o bin/warren-producer ./cmd/producer
	go build -o bin/warren-worker ./cmd/worker

servers: ## install PostgreSQL and RabbitMQ if they are missing
	@scripts/install-servers.sh

demo: servers ## a library catalogue under a burst of changes, with a flaky job and a killed worker
	go run ./examples/holds

test: ## every test, with the race detector, against real servers
	@scripts/install-servers.sh --for-tests
	$(TEST) ./...

lint: $(LINT) ## gofmt, go vet and golangci-lint, on code and tests
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	cd bench && go vet ./...
	$(LINT) run
	cd bench && ../$(LINT) run

bench: servers ## Warren beside River; BENCH_FLAGS=-h lists the options
	cd bench && go run . $(BENCH_FLAGS)

chaos: servers ## a million jobs through 200 faults; CHAOS_FLAGS=-h lists the options
	go run ./chaos $(CHAOS_FLAGS)

test-matrix: ## the conformance suite through PgBouncer, and on the newest servers that Warren supports
	@scripts/install-servers.sh --for-tests
	@scripts/install-newest-servers.sh $(NEWEST)
	WARREN_TEST_PGBOUNCER=1 $(TEST) ./conformance
	PATH="$(NEWEST)/bin:$$PATH" $(TEST) ./conformance . ./internal/store

fuzz: ## each fuzz test for FUZZ_TIME; `make test` runs only their seeds
	@grep -rH '^func Fuzz' --include='*_test.go' . | sed -E 's|/[^/]*:func (Fuzz[A-Za-z]*).*| \1|' | while read -r dir name; do \
		echo "$$dir $$name"; go test "$$dir" -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ_TIME) || exit 1; done

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@
