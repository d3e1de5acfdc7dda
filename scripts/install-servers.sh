#!/bin/sh
# Installs PostgreSQL and RabbitMQ if they are missing. The tests, the demo and the benchmark start private
# instances of them; they never use the system's. With --for-tests, it also installs the tools that the tests run.
set -eu

found() { # a program, and where packages keep it off the PATH
	command -v "$1" >/dev/null && return
	shift
	for place; do [ -x "$place" ] && return; done
	return 1
}

# Debian 12 has only Compose 1. Without a newer one the other tests can still run, so its absence is no failure here.
provide_compose() {
	root=$(cd "$(dirname "$0")/.." && pwd)
	if ! "$root/scripts/compose.sh" version >/dev/null 2>&1 && found micromamba; then
		echo "Installing with micromamba into $root/bin/compose: docker-compose"
		micromamba create --yes --quiet --prefix "$root/bin/compose" --override-channels --channel conda-forge docker-compose || :
	fi
	"$root/scripts/compose.sh" version >/dev/null || : # it says what to install
}

debian='' brew=''
need() { debian="$debian $1" brew="$brew ${2:-}"; }
found initdb /usr/lib/postgresql/[1-9][0-9]/bin/initdb /usr/pgsql-*/bin/initdb \
	/opt/homebrew/opt/postgresql*/bin/initdb /usr/local/opt/postgresql*/bin/initdb || need postgresql postgresql@17
found rabbitmq-server /usr/lib/rabbitmq/bin/rabbitmq-server /opt/homebrew/sbin/rabbitmq-server \
	/usr/local/sbin/rabbitmq-server || need rabbitmq-server rabbitmq
if [ "${1:-}" = --for-tests ]; then
	found pgbouncer /usr/sbin/pgbouncer || need pgbouncer pgbouncer
	found curl || need curl curl
	found psql || need postgresql-client libpq
	found python3 || need python3 python
	# Clients that we did not write, for the examples. Homebrew has neither: use pip and cpan there.
	{ /usr/bin/python3 -c 'import pika' || python3 -c 'import pika'; } 2>/dev/null || need python3-pika
	perl -MNet::Stomp -e 1 2>/dev/null || need libnet-stomp-perl
	found ps || need procps
	found gcc || need 'gcc libc6-dev' # for the race detector
	found git || need git git
	found chromium || found chromium-browser || found google-chrome || need chromium
	found zsh || need zsh zsh # to load the completions
	found fish || need fish fish
	if [ "$(uname)" = Linux ]; then # the tests that stand in for containers run nowhere else
		found tini || need tini
		provide_compose
	fi
fi
[ -n "$debian" ] || exit 0

# shellcheck disable=SC2086 # the lists are to be split
if command -v apt-get >/dev/null; then
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	echo "Installing with ${sudo:+sudo }apt-get:$debian"
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $debian
elif command -v brew >/dev/null; then
	echo "Installing with Homebrew:$brew"
	[ -z "$(echo $brew)" ] || brew install $brew
	case $debian in *chromium*) echo "Please put chromium or google-chrome on the PATH, for the dashboard's tests." >&2 ;; esac
else
	echo "Please install these packages (PostgreSQL 15 or later, RabbitMQ 3.10 or later), then try again:$debian" >&2
	exit 1
fi
