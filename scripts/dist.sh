#!/bin/sh
# dist.sh DIR OS/ARCH...: writes an archive for each platform into DIR, and their checksums.
set -eu
umask 022
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
release=warren_${VERSION:-dev}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
scripts/stage.sh "$work/host" # only a binary that runs here can write the completions

# An archive must not name the user who made it: root would unpack its files as that user's.
if tar --version | grep -q GNU; then
	pack() { tar --owner=0 --group=0 --numeric-owner "$@"; }
else
	pack() { COPYFILE_DISABLE=1 tar --uid 0 --gid 0 --numeric-owner "$@"; }
fi
if command -v sha256sum >/dev/null; then
	checksum() { sha256sum "$@"; }
else
	checksum() { shasum -a 256 "$@"; }
fi

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=${release}_${os}_$arch
	cp -R "$work/host" "$work/$name"
	GOOS=$os GOARCH=$arch scripts/build.sh "$work/$name/bin" # for the host, go finds them up to date
	install -m 644 README.md CHANGELOG.md LICENSE "$work/$name"
	cp -R docs "$work/$name" # which the README links to
	pack -czf "$out/$name.tar.gz" -C "$work" "$name"
	(cd "$out" && checksum "$name.tar.gz") >>"$work/checksums"
	echo "$out/$name.tar.gz"
done
cp "$work/checksums" "$out/${release}_checksums.txt"
