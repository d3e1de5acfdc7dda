//go:build unix

package cli

import "runtime/debug"

// version is set by the linker, where the build knows better than the go command.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
