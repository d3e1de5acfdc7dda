#!/bin/sh
# Installs PostgreSQL 18 and RabbitMQ 4.2 from conda-forge into the given folder, unless they are there.
set -eu
if [ -e "$1" ] && [ -z "$(find "$1" -prune -user "$(id -u)")" ]; then
	echo "$1 belongs to another user: choose a folder with NEWEST=..." >&2
	exit 1
fi
[ -x "$1/bin/initdb" ] && [ -x "$1/bin/rabbitmq-server" ] && exit
command -v micromamba >/dev/null || {
	echo "Please install micromamba, which fetches PostgreSQL 18 and RabbitMQ 4.2 from conda-forge." >&2
	exit 1
}
echo "Installing with micromamba into $1: postgresql 18, rabbitmq-server 4.2"
micromamba create --yes --quiet --prefix "$1" --channel conda-forge postgresql=18 rabbitmq-server=4.2
