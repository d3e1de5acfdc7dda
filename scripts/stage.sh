#!/bin/sh
# Lays out the binaries for this machine and their completions in the given folder, as they lie under a prefix.
set -eu
GOOS='' GOARCH='' scripts/build.sh "$1/bin"
bash=$1/share/bash-completion/completions zsh=$1/share/zsh/site-functions fish=$1/share/fish/vendor_completions.d
mkdir -p "$bash" "$zsh" "$fish"
for name in warren-worker warren-producer; do
	"$1/bin/$name" completion bash >"$bash/$name"
	"$1/bin/$name" completion zsh >"$zsh/_$name"
	"$1/bin/$name" completion fish >"$fish/$name.fish"
done
