#!/bin/sh
# Managed by rackwright. runc, after set-groups has seen any process that is about to start.
case " $* " in
*" create "* | *" exec "*) "${0%/*}/set-groups" "$@" || exit ;;
esac
# A repair's prolog only takes notes, so its failure stops no pod. The last word is the container.
prolog=${0%/*}/pod-prolog
for container; do :; done
case " $* " in
*" create "*) [ ! -x "$prolog" ] || "$prolog" "$container" </dev/null ;;
esac
exec runc "$@"
