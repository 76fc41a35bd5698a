#!/bin/bash
# Starts the leaky server, watches it for ten seconds, and ends it.
set -eu
build=${1:-build}

exec 3< <(exec "$build/examples/leaky-server")
server=$!
trap 'kill "$server"' EXIT
read -r greeting <&3
echo "leaky-server: $greeting"

command=("$build/allocprof" why "$server" -d 10 -n 4)
echo "\$ ${SUDO_UID:+sudo }${command[*]}"
"${command[@]}"
