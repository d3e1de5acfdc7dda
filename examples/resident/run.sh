#!/bin/sh
set -eu
warren-producer enqueue import_customer '{"email":"Three@Example.org"}' --wait --json
