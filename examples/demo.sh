#!/bin/bash
# Starts the leaky server, attaches to it for three seconds, and ends it.
set -eu
build=${1:-build}

exec 3< <(exec "$build/examples/leaky-server")
server=$!
trap 'kill "$server"' EXIT
read -r greeting <&3
echo "leaky-server: $greeting"

command=("$build/allocprof" -p "$server" -d 3 -m live-bytes)
echo "\$ ${SUDO_UID:+sudo }${command[*]}"
"${command[@]}"
echo
echo "open_session is the leak: its blocks stay live. render_reply is the churn."
