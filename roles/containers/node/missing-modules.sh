# shellcheck shell=sh
# Prints the RPMs of the kernel's part $1 that are missing: for the running kernel, and for the
# later ones that the next boot may pick. Without its version, a name would bring the newest kernel.
running=$(uname -r)
for kernel in $(cd /lib/modules && printf '%s\n' * | sort -V | grep -A 99 -xF "$running"); do
    # A variant, such as +64k, has packages of its own.
    case $kernel in *+*) name=kernel-${kernel#*+} ;; *) name=kernel ;; esac
    version=${kernel%+*}
    # The site's own kernel has no such package, nor has the folder that a removed one left.
    rpm --quiet -q "$name-core-$version" || continue
    rpm --quiet -q "$name-$1-$version" || echo "$name-$1-$version"
done
