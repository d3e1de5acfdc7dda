// Package migrations holds Warren's schema as numbered SQL files. The first says how they read.
package migrations

import "embed"

// Files is every migration, in the format of github.com/pressly/goose.
//
//go:embed *.sql
var Files embed.FS
