# Prints one fact on each line about the NVIDIA driver. Changes nothing.
echo "kernel $(uname -r)"
for folder in /lib/modules/*/kernel; do
    [ -d "$folder" ] || continue
    folder=${folder%/kernel}
    echo "installed-kernel ${folder##*/}"
    # Debian names the module after its package: nvidia-current, nvidia-tesla-470 and so on.
    # The places come in the order in which modprobe prefers them. The last two are Canonical's
    # prebuilt modules and the runfile's.
    for place in updates/dkms updates 'updates/nvidia*' extra 'extra/nvidia*' \
        extra/drivers/video/nvidia weak-updates 'weak-updates/nvidia*' \
        weak-updates/drivers/video/nvidia 'kernel/nvidia-*' kernel/drivers/video; do
        for file in "$folder"/$place/nvidia*.ko*; do
            case ${file##*/} in
            *drm* | *uvm* | *modeset* | *peer* | *[-_]fs.* | *vgpu* | *\**) continue ;;
            esac
            [ -e "$file" ] || continue
            echo "module ${folder##*/} $(modinfo -F version "$file") $(modinfo -F license "$file")"
            continue 3
        done
    done
done

[ ! -e /proc/driver/nvidia/version ] || { read -r line </proc/driver/nvidia/version && echo "loaded $line"; }
[ ! -e /proc/driver/nvidia/params ] || grep '^RmProfilingAdminOnly:' /proc/driver/nvidia/params
[ ! -d /sys/module/nouveau ] || echo nouveau
[ ! -e /usr/bin/nvidia-uninstall ] || echo runfile
[ ! -e /etc/modprobe.d/rackwright-nouveau.conf ] || echo begun-by-rackwright
! command -v nvidia-smi >/dev/null || echo nvidia-smi
for source in /var/lib/dkms/nvidia*/[0-9][0-9][0-9].*/source; do
    [ ! -e "$source" ] || echo dkms
done
for unit in nvidia-persistenced nvidia-fabricmanager; do
    for folder in /etc /usr/local/lib /usr/lib /lib; do
        # A masked unit is a link to /dev/null, and counts as missing.
        [ -e $folder/systemd/system/$unit.service ] || continue
        [ -c $folder/systemd/system/$unit.service ] || echo "unit $unit"
        break
    done
done
for library in /usr/lib/*/libnvidia-ml.so.1 /usr/lib64/libnvidia-ml.so.1; do
    [ ! -e "$library" ] || echo "library $(readlink -f "$library")"
done

for variable in /sys/firmware/efi/efivars/SecureBoot-*; do
    [ -e "$variable" ] && [ $(od -An -j4 -tu1 "$variable") = 1 ] || continue
    echo secure-boot
    own=$(sed -n 's/^mok_certificate=//p' /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf \
        2>/dev/null | tr -d "\"'" | tail -n 1)
    [ -z "$own" ] || echo "dkms-certificate $own"
    for key in /var/lib/dkms/mok.pub /var/lib/shim-signed/mok/MOK.der $own; do
        [ ! -e $key ] || echo "key $key"
        mokutil --test-key $key 2>&1 | grep -q 'is already enrolled' && echo "key-enrolled $key"
    done
done

[ "${1:-}" = packages ] || exit 0
if command -v dpkg-query >/dev/null; then
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Version} ${db:Status-Want}\n'
else
    rpm -qa --qf 'installed %{NAME} %{VERSION} install\n'
    sed -n 's/^\(.*\)-[0-9]*:.*/locked \1/p' /etc/dnf/plugins/versionlock.list 2>/dev/null
fi | grep -E '^(installed|locked|unpacked|half-[a-z]*|triggers-[a-z]*) [^ ]*(nv|cuda|linux-|kernel|dkms|infiniband|versionlock)'
exit 0
