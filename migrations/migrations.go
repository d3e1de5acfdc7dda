// Package migrations holds Warren's schema as numbered SQL files: the tables first, then one file for each
// operation on them.
package migrations

import "embed"

// Files is every migration, in the format of github.com/pressly/goose.
//
//go:embed *.sql
var Files embed.FS
