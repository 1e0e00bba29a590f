#!/bin/sh
# Managed by rackwright. Runs each step in the folder of its own name plus ".d", in order.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
status=0
for step in "$0".d/*; do
    if [ -x "$step" ]; then
        "$step" || status=$?
    fi
done
exit $status
