#!/bin/sh
# Installs Node.js 22 from conda-forge into the given folder, unless it is there. The benchmark runs graphile-worker with it.
set -eu
[ -x "$1/bin/node" ] && exit
command -v micromamba >/dev/null || {
	echo "Please install micromamba, which fetches Node.js 22 from conda-forge." >&2
	exit 1
}
echo "Installing with micromamba into $1: nodejs 22"
micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge 'nodejs>=22.18,<23'
