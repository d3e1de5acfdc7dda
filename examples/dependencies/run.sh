#!/bin/sh
set -eu
first=$(warren-producer enqueue greet '"start"' --batch report)
warren-producer enqueue split_report --after "$first" --batch report
warren-producer batches wait report
