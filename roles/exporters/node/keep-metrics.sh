#!/bin/sh
# Managed by rackwright. Keeps the output of a program in the file $1, for the node exporter.
file=$1
shift
while :; do
    # After a failure the last figures stay, so that no alert seems to be over.
    "$@" >"$file.new" && mv "$file.new" "$file"
    sleep 20
done
