//go:build unix

// Command producer, installed as warren-producer, enqueues jobs and looks at them.
package main

import (
	"os"

	"github.com/warrenjobs/warren/internal/cli"
)

func main() { os.Exit(cli.Producer()) }
