#!/bin/sh
# Managed by rackwright. runc, after set-groups has seen any process that is about to start.
case " $* " in
*" create "* | *" exec "*) "${0%/*}/set-groups" "$@" || exit ;;
esac
exec runc "$@"
