#!/bin/sh
# Installs the binaries and their completions under the given prefix, within DESTDIR if that is set.
set -eu
umask 022
case $1 in
\~ | \~/*) prefix=$HOME${1#?} ;; # of the shells, only bash expands the tilde in `make PREFIX=~/.local`
*) prefix=$1 ;;
esac

# Not in the checkout, where a run with sudo would leave files that belong to root.
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
scripts/stage.sh "$stage"

(cd "$stage" && find bin share -type f) | while read -r file; do
	target=${DESTDIR:-}$prefix/$file mode=644
	case $file in bin/*) mode=755 ;; esac
	mkdir -p "${target%/*}"
	install -m "$mode" "$stage/$file" "$target" # unlike cp, it can replace a program that is running
	echo "$target"
done
