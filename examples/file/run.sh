#!/bin/sh
set -eu
warren-producer enqueue --file customers.jsonl --batch customers
warren-producer batches wait customers
