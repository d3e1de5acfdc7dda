#!/bin/sh
set -eu
psql "$WARREN_DATABASE_URL" --quiet --set ON_ERROR_STOP=1 --file trigger.sql
warren-producer batches wait patrons
