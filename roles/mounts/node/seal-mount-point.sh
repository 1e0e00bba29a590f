#!/bin/sh
# Managed by rackwright. Sets ($1 is +i) or clears (-i) the immutable flag of the folder $2.
# Run it in a mount namespace of its own. A bind of the parent shows the folder under the mount,
# and never touches the server.
set -eu
parent=${2%/*}/
mkdir -p "$parent"
mount --bind "$parent" /sys
mkdir -p "/sys/${2##*/}"
chattr "$1" "/sys/${2##*/}" || echo "$2 cannot be made immutable on this file system" >&2
