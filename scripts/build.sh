#!/bin/sh
# Builds both binaries into the given folder, for GOOS and GOARCH, with VERSION as their version if it is set.
# Every package and image is built here, so that all get the same static binaries. Run it at the root of the checkout.
set -eu
for name in worker producer; do
	CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X github.com/warrenjobs/warren/internal/cli.version=${VERSION:-}" \
		-o "$1/warren-$name" "./cmd/$name"
done
