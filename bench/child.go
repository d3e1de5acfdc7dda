package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// report is a line of a child's standard output.
type report struct {
	// Handled is how many more times its handler has been called.
	Handled int64 `json:"handled"`
	// Done answers an order, with the milliseconds that each job waited if it asked for those.
	Done  bool      `json:"done"`
	Waits []float64 `json:"waits"`
}

// child is a process that lasts until it is stopped or its trial ends. If it ends by itself, the trial fails.
type child struct {
	process *os.Process
	answers chan report
	// stop sends SIGTERM, and waits for the process to end.
	stop   func()
	killed atomic.Bool
}

func (t *trial) spawn(ctx context.Context, cmd *exec.Cmd) (*child, error) {
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{process: cmd.Process, answers: make(chan report, 1)}
	c.stop = t.background(ctx, func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })() // it may have ended
		for reports := json.NewDecoder(output); ; {
			var r report
			if reports.Decode(&r) != nil {
				break
			}
			t.handled.Add(r.Handled)
			if r.Done {
				c.answers <- r
			}
		}
		if _ = cmd.Wait(); c.killed.Load() { // the state below says how it ended
			return nil
		}
		return fmt.Errorf("%s ended early: %s", cmd, cmd.ProcessState)
	})
	return c, nil
}

func (c *child) answer(ctx context.Context) (report, error) {
	select {
	case r := <-c.answers:
		return r, nil
	case <-ctx.Done():
		return report{}, context.Cause(ctx)
	}
}

// kill sends SIGKILL.
func (c *child) kill() error {
	c.killed.Store(true)
	return c.process.Kill()
}

// peakMegabytes is the most memory that the process has had resident. Like cpuTime, it needs Linux.
func (c *child) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.process.Pid))
	if err != nil {
		return 0, err
	}
	var kibibytes float64
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}

// cpuTime is what the process has used so far, in user and kernel mode.
func (c *child) cpuTime() (time.Duration, error) {
	const tick, userField, kernelField = 10 * time.Millisecond, 11, 12 // fields count from the one after the name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.process.Pid))
	if err != nil {
		return 0, err
	}
	_, afterName, _ := strings.Cut(string(stat), ") ")
	fields := strings.Fields(afterName)
	user, userErr := strconv.Atoi(fields[userField])
	kernel, kernelErr := strconv.Atoi(fields[kernelField])
	return time.Duration(user+kernel) * tick, errors.Join(userErr, kernelErr)
}
