//go:build unix && !linux

package devstack

import "syscall"

// signalWhenOrphaned does nothing: only Linux signals a child when its parent dies.
func signalWhenOrphaned(*syscall.SysProcAttr, syscall.Signal) {}
