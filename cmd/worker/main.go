//go:build unix

// Command worker, installed as warren-worker, runs jobs and migrates the schema.
package main

import (
	"os"

	"github.com/warrenjobs/warren/internal/cli"
)

func main() { os.Exit(cli.Worker()) }
