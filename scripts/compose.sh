#!/bin/sh
# Runs Docker Compose, wherever it is installed. The tests use it to read docker-compose.yml, which needs no engine.
set -eu
ours=$(dirname "$0")/../bin/compose/bin/docker-compose # where install-servers.sh puts one
recent() { "$@" config --help 2>/dev/null | grep -q -e 'json'; } # Compose 1 cannot print JSON, nor read our file

recent docker-compose && exec docker-compose "$@"
recent docker compose && exec docker compose "$@"
recent "$ours" && exec "$ours" "$@"
echo "The tests in deploy/ need Docker Compose 2.23.1 or later, but no Docker engine. Please install it (the package is" \
	"docker-compose or docker-compose-plugin), or install micromamba, with which \`make test\` fetches it from conda-forge." >&2
exit 1
