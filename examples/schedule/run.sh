#!/bin/sh
# The schedules themselves are in ../warren.toml.
set -eu
until warren-producer batches wait scheduled 2>/dev/null; do sleep 1; done
warren-producer schedules list
