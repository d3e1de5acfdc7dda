//go:build unix

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// instant is microseconds since 1970. Every process and Postgres read the same machine's clock.
type instant int64

func now() instant { return instant(time.Now().UnixMicro()) }

// entry is one line of a journal. Exactly one field is set.
type entry struct {
	Call     *call     `json:"call,omitempty"`
	Answer   *answer   `json:"answer,omitempty"`
	Started  *started  `json:"started,omitempty"`
	Returned *returned `json:"returned,omitempty"`
	Control  *control  `json:"control,omitempty"`
}

// control is the admin's word on something done to a chain. It took effect between From and To.
type control struct {
	Chain    int64
	Action   string
	From, To instant
}

// call is a producer about to enqueue jobs, all or nothing.
type call struct {
	ID   string
	At   instant
	Jobs int
}

// answer is what the producer learnt. A call without one has an unknown outcome.
type answer struct {
	Call     string
	At       instant
	Stored   bool
	ByBroker bool // it was the broker that took the jobs, so they are not in line yet, and a wipe may lose them
}

// started is the first act of a handler, or of an application that has taken a lock.
type started struct {
	Token     int64 // unique within a journal
	Job       int64
	Lock      string // instead of a job
	ClaimedAt instant
	At        instant
}

// returned is its last.
type returned struct {
	Token   int64
	At      instant
	OK      bool
	Changes int // how many changes to its record a refresh saw
}

// journal is a process's own record of what it did. Each line is one write, so SIGKILL loses none.
type journal struct{ file *os.File }

const journalVariable = "CHAOS_JOURNAL"

func openJournal(path string) (journal, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	return journal{file}, err
}

func (j journal) write(e entry) {
	if err := json.NewEncoder(j.file).Encode(e); err != nil {
		panic(err) // a run with a gap in its record proves nothing
	}
}

func readJournal(path string, each func(entry)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return nil // the end; a kill may have cut the last line short
		}
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		each(e)
	}
}
