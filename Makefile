LINT_VERSION := v2.15.0
LINT := bin/golangci-lint-$(LINT_VERSION)

.PHONY: build servers demo test lint bench

build: ## bin/warren-producer and bin/warren-worker
	go build -o bin/warren-producer ./cmd/producer
	go build -o bin/warren-worker ./cmd/worker

servers: ## install PostgreSQL and RabbitMQ if they are missing
	@scripts/install-servers.sh

demo: servers ## a library catalogue under a burst of changes, with a flaky job and a killed worker
	go run ./examples/holds

# One package at a time, because each starts its own servers. Most tests wait, so many can share a core.
test: ## every test, with the race detector, against real servers
	@scripts/install-servers.sh --for-tests
	go test -race -count=1 -p 1 -parallel 8 ./...

lint: $(LINT) ## gofmt, go vet and golangci-lint, on code and tests
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	cd bench && go vet ./...
	$(LINT) run
	cd bench && ../$(LINT) run

bench: servers ## Warren beside River; BENCH_FLAGS=-h lists the options
	cd bench && go run . $(BENCH_FLAGS)

$(LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	mv bin/golangci-lint $@
