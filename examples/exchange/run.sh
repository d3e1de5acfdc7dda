#!/bin/sh
# Needs Debian's python3-pika and libnet-stomp-perl, or the same from pip and CPAN.
set -eu
warren-producer jobs wait "$("${PYTHON:-python3}" submit.py)" --json
warren-producer jobs wait "$(perl submit.pl)" --json
