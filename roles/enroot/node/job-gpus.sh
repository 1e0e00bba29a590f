#!/bin/sh
# shellcheck shell=sh
# Managed by rackwright. Tells enroot's NVIDIA hook, which runs later, whether to add GPUs.
# That hook does nothing unless the image asks for GPUs, and by default leaves CUDA's library out.
set -eu

# Prints the variable $1 as the file $2 sets it. The last line wins.
value_in() {
    [ ! -f "$2" ] || sed -n "s/^$1=//p" "$2" | tail -n 1
}

# A job's cgroup lets it open only its own GPUs. Unlike Slurm's variables, this also holds for an
# SSH session that has joined the job.
holds_gpus() {
    for device in /dev/nvidia[0-9]*; do
        if (: <"$device") 2>/dev/null; then
            return 0
        fi
    done
    return 1
}

if ! holds_gpus; then
    # NVIDIA's images ask for every GPU, and would not start where there is none.
    echo NVIDIA_VISIBLE_DEVICES=void >>"$ENROOT_ENVIRON"
    exit
fi
if ! PATH=$PATH:/usr/sbin:/sbin command -v nvidia-container-cli >/dev/null; then
    echo "this container gets no CUDA library: the node lacks nvidia-container-cli" >&2
    exit
fi

# A value that is not the image's own comes from the user's --env, and is kept.
devices=$(value_in NVIDIA_VISIBLE_DEVICES "$ENROOT_ENVIRON")
if [ "$devices" = "$(value_in NVIDIA_VISIBLE_DEVICES "$ENROOT_ROOTFS/etc/environment")" ]; then
    echo NVIDIA_VISIBLE_DEVICES=all >>"$ENROOT_ENVIRON"
fi

capabilities=$(value_in NVIDIA_DRIVER_CAPABILITIES "$ENROOT_ENVIRON")
for needed in compute utility; do
    case ,$capabilities, in
    *,all,* | *,$needed,*) ;;
    *) capabilities=${capabilities:+$capabilities,}$needed ;;
    esac
done
echo "NVIDIA_DRIVER_CAPABILITIES=$capabilities" >>"$ENROOT_ENVIRON"
