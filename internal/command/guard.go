//go:build unix

package command

import (
	"bufio"
	"fmt"
	"io"
	"math"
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
		o := parseOrder(lines.Text())
		mu.Lock()
		switch o.format {
		case watchOrder:
			groups[o.group] = o.keyed
		case forgetOrder:
			delete(groups, o.group)
		case aliveOrder:
			keyedAlarm.Reset(o.keyedLeft * time.Millisecond)
			allAlarm.Reset(o.allLeft * time.Millisecond)
		}
		mu.Unlock()
	}
}

type order struct {
	format             string // empty for a line that is none
	group              int
	keyed              bool
	keyedLeft, allLeft time.Duration
}

func parseOrder(line string) (o order) {
	is := func(format string, values ...any) bool {
		_, err := fmt.Sscanf(line+"\n", format, values...)
		o.format = format
		return err == nil
	}
	// To kill(2), the groups 0 and 1 mean far more than a group.
	if is(watchOrder, &o.group, &o.keyed) && o.group > 1 && o.group <= math.MaxInt32 ||
		is(forgetOrder, &o.group) || is(aliveOrder, &o.keyedLeft, &o.allLeft) {
		return o
	}
	return order{}
}
