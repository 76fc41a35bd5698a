#!/bin/bash
# Usage: dist.sh ROOT LAUNCHER ARCHIVE [LIBRARY...]. ROOT is an installed tree. It gets all that its
# program takes from the system, with each LIBRARY that is opened later, and is packed.
set -euo pipefail
umask 022

root=$1 launcher=$2 archive=$3
shift 3
bundled=$root/lib/allocprof/bundled
notices=$root/share/doc/allocprof/bundled
terminals=(linux rxvt-unicode rxvt-unicode-256color screen screen-256color screen.xterm-256color
	tmux tmux-256color vt100 vt220 xterm xterm-256color)

mkdir -p "$bundled/terminfo" "$notices"
mv "$root/bin/allocprof" "$bundled/program"
install -m 755 "$launcher" "$root/bin/allocprof"
strip --remove-section=.comment "$bundled/program" "$root/bin/allocprof"

loader=$(LC_ALL=C readelf -l "$bundled/program" | sed -n 's/.*interpreter: \(.*\)]/\1/p')
install -m 755 "$loader" "$root/lib/allocprof/allocprof"
# The loader only warns of a library that it cannot preload.
listing=$("$loader" --preload "$*" --list "$bundled/program" 2>&1)
if grep -E 'not found|cannot be preloaded' <<<"$listing" >&2; then exit 1; fi
mapfile -t libraries < <(awk '$2 == "=>" && $3 != loader { print $3 }' loader="$loader" <<<"$listing")
install -m 644 -t "$bundled" "${libraries[@]}"

# For the live view.
install -D -m 644 -t "$bundled/locale/C.utf8" /usr/lib/locale/C.utf8/LC_CTYPE
for terminal in "${terminals[@]}"; do infocmp -x "$terminal"; done | tic -x -o "$bundled/terminfo" -

# The versions and licences of those libraries that came from a Debian package.
# A package may list a file under /lib or /usr/lib.
listed=("${libraries[@]#/usr}")
{ dpkg-query -S "${listed[@]/#/*}" 2>/dev/null || true; } |
	sed -n 's/^\([^ :]*\):[^ ]* .*/\1/p' | sort -u | while read -r package; do
	dpkg-query -W "$package" >>"$notices/versions"
	[ ! -e "/usr/share/doc/$package/copyright" ] ||
		install -m 644 "/usr/share/doc/$package/copyright" "$notices/$package.copyright"
done

tar -C "${root%/*}" --sort=name --owner=0 --group=0 --numeric-owner -czf "$archive" "${root##*/}"
