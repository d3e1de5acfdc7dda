#!/bin/sh
# Needs `warren-producer serve` running, with the same WARREN_APP_TOKEN.
set -eu
api() {
	path=$1 && shift
	curl --silent --show-error --fail-with-body --header "Authorization: Bearer $WARREN_APP_TOKEN" \
		"http://${WARREN_HTTP_ADDR:-127.0.0.1:8080}/v1/$path" "$@"
}
id=$(api jobs --json '{"kind":"greet","args":"curl","idempotency_key":"first greeting"}' | sed 's/^{"id":\([0-9]*\).*/\1/')
api "jobs/$id/wait?timeout=30s"
