# Copies the plugin $1 to $2, but only if this node's srun can load it.
set -eu
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT
printf 'ClusterName=trial\nSlurmctldHost=localhost\nPlugStackConfig=%s\n' "$trial/plugstack.conf" \
    >"$trial/slurm.conf"
echo "required $1" >"$trial/plugstack.conf"

if ! SLURM_CONF=$trial/slurm.conf srun --help 2>"$trial/errors" | grep -q -e --container-image; then
    cat "$trial/errors" >&2
    exit 1
fi
# Renamed into place, because running jobs have the old file mapped.
install -D -m 644 "$1" "$2.new"
mv "$2.new" "$2"
