# Gives account $1, whose home is $2, the home $3. The old home is left as it is.
set -eu
name=$1 old=$2 new=$3

if [ ! -e "$new" ]; then
    mkdir -p "${new%/*}"
    unfinished=${new%/*}/.$name.rackwright
    rm -rf "$unfinished"
    # Hard links take no space. Across file systems, only what a login needs is copied.
    if ! cp -al "$old/." "$unfinished" 2>/dev/null; then
        rm -rf "$unfinished"
        cp -a /etc/skel "$unfinished"
        chmod 700 "$unfinished"
        chown -R "$name:" "$unfinished"
        runuser -u "$name" -- sh -c '[ ! -e "$1" ] || cp -a "$1" "$2"' - "$old/.ssh" "$unfinished"
    fi
    mv -T "$unfinished" "$new"
fi

if [ -s "$old/.ssh/authorized_keys" ] && [ ! -s "$new/.ssh/authorized_keys" ]; then
    echo "$new exists, but lacks .ssh/authorized_keys: copy it from $old" >&2
    exit 1
fi

# Under SELinux, a copy has the wrong label. Only a policy that knows the new place as a home can
# mend that: any other would label the key so that sshd may not read it.
if [ -e /sys/fs/selinux/enforce ] && matchpathcon "$new/.ssh" | grep -q :ssh_home_t:; then
    restorecon -R "$new"
fi

# usermod refuses to change the home of someone who is logged in, except under --prefix.
usermod --prefix /. --home "$new" "$name"
