#!/bin/sh
# Managed by rackwright. In a job: with-docker COMMAND...
# Runs the command beside a rootless Docker of the job's own. The daemon and its containers stay
# in the job's cgroup, so they reach only the job's GPUs, and they end with it.
set -eu
if [ $# = 0 ] || [ -z "${SLURM_JOB_ID:-}" ] || [ ! -w "${SCRATCH:-}" ]; then
    echo "usage, inside a job: with-docker docker run --runtime=nvidia IMAGE" >&2
    exit 2
fi

# Images last as long as the job, so a later step need not pull them again.
state=$SCRATCH/.docker
mkdir -p "$state/run" "$state/config/nvidia-container-runtime"
exec 9>"$state/lock"
flock 9
# The job's cgroup already limits devices, and only root could change that.
printf '[nvidia-container-cli]\nno-cgroups = true\n' >"$state/config/nvidia-container-runtime/config.toml"
export DOCKER_HOST=unix://$state/run/docker.sock

PATH=$PATH:/usr/sbin:/sbin:/usr/share/docker.io/contrib XDG_RUNTIME_DIR=$state/run \
    XDG_CONFIG_HOME=$state/config dockerd-rootless.sh --config-file /etc/rackwright/docker.json \
    --data-root "$state/data" >"$state/log" 2>&1 9>&- &
daemon=$!
# The layers belong to subordinate ids, which root removes with the rest of the scratch.
trap 'kill $daemon 2>/dev/null; wait $daemon || true' EXIT

until docker version >/dev/null 2>&1; do
    if ! kill -0 $daemon 2>/dev/null; then
        tail -n 15 "$state/log" >&2
        exit 1
    fi
    sleep 1
done
"$@" 9>&-
