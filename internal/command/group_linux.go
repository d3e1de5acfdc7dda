package command

import "syscall"

// groupAttr also has the kernel kill the command with the worker, which covers the instant before the watchdog
// has heard of it.
func groupAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
