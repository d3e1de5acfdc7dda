//go:build unix

package command

import (
	"bufio"
	"fmt"
	"io"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// The lines that a worker writes to its watchdog.
const (
	watchOrder  = "watch %d %t\n" // a process group, and whether its job has a key
	forgetOrder = "forget %d\n"
	aliveOrder  = "alive %d %d\n" // milliseconds until keyed groups, and all groups, must be killed
)

// Guard is the watchdog process. It kills the watched groups when their deadline passes, or when orders ends
// because the worker has.
func Guard(orders io.Reader) {
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // a service manager sends these to all
	var mu sync.Mutex
	groups := map[int]bool{}
	kill := func(onlyKeyed bool) {
		mu.Lock()
		defer mu.Unlock()
		for group, keyed := range groups {
			if keyed || !onlyKeyed {
				killGroup(group)
			}
		}
	}
	defer kill(false)
	keyedAlarm := time.AfterFunc(time.Hour, func() { kill(true) })
	allAlarm := time.AfterFunc(time.Hour, func() { kill(false) })

	for lines := bufio.NewScanner(orders); lines.Scan(); {
		is := func(format string, values ...any) bool {
			_, err := fmt.Sscanf(lines.Text()+"\n", format, values...)
			return err == nil
		}
		var group int
		var keyed bool
		var keyedLeft, allLeft time.Duration
		mu.Lock()
		switch {
		case is(watchOrder, &group, &keyed) && group > 1: // to kill(2), -1 and 0 mean far more than a group
			groups[group] = keyed
		case is(forgetOrder, &group):
			delete(groups, group)
		case is(aliveOrder, &keyedLeft, &allLeft):
			keyedAlarm.Reset(keyedLeft * time.Millisecond)
			allAlarm.Reset(allLeft * time.Millisecond)
		}
		mu.Unlock()
	}
}
