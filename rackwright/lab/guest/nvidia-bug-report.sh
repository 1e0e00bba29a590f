#!/bin/sh
# shellcheck shell=sh
# The lab's stand-in for the driver's script. Like the real one, it adds .gz to the file's name.
file=nvidia-bug-report.log
while [ $# -gt 0 ]; do
    [ "$1" != --output-file ] || file=$2
    shift
done
{
    nvidia-smi -q
    dmesg
} 2>&1 | gzip >"$file.gz"
