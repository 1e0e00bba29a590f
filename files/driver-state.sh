# Prints one fact on each line about the NVIDIA driver. Changes nothing.
echo "kernel $(uname -r)"
for folder in /lib/modules/*/kernel; do
    [ -d "$folder" ] || continue
    folder=${folder%/kernel}
    echo "installed-kernel ${folder##*/}"
    # Debian names the module after its package: nvidia-current, nvidia-tesla-470 and so on.
    for file in "$folder"/updates/dkms/nvidia*.ko* "$folder"/extra/nvidia*.ko*; do
        case ${file##*/} in
        *drm* | *uvm* | *modeset* | *peermem* | *-fs.* | *\**) ;;
        *) echo "module ${folder##*/} $(modinfo -F version "$file") $(modinfo -F license "$file")" ;;
        esac
    done
done

[ ! -e /proc/driver/nvidia/version ] || { read -r line </proc/driver/nvidia/version && echo "loaded $line"; }
[ ! -d /sys/module/nouveau ] || echo nouveau
[ ! -e /usr/bin/nvidia-uninstall ] || echo runfile
for library in /usr/lib/*/libnvidia-ml.so.1 /usr/lib64/libnvidia-ml.so.1; do
    [ ! -e "$library" ] || echo "library $(readlink -f "$library")"
done

for variable in /sys/firmware/efi/efivars/SecureBoot-*; do
    [ -e "$variable" ] && [ $(od -An -j4 -tu1 "$variable") = 1 ] || continue
    echo secure-boot
    for key in /var/lib/dkms/mok.pub /var/lib/shim-signed/mok/MOK.der; do
        mokutil --test-key $key 2>&1 | grep -q 'is already enrolled' && echo key-enrolled
    done
done

[ "${1:-}" = packages ] || exit 0
if command -v dpkg-query >/dev/null; then
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Version} ${db:Status-Want}\n'
else
    rpm -qa --qf 'installed %{NAME} %{VERSION} install\n'
    sed -n 's/^\(.*\)-[0-9]*:.*/locked \1/p' /etc/dnf/plugins/versionlock.list 2>/dev/null
fi | grep -E '^(installed|locked) [^ ]*(nv|cuda|linux-image|linux-headers|kernel|dkms|infiniband|versionlock)'
exit 0
