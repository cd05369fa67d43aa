# shellcheck shell=sh
# PID 1 of a check's container, after the shared supervisor.sh. So it never passes on a `docker stop`.
# Arguments: markers, the five of _proctor_confirm, then the launcher's.

_proctor_tree=/.proctor/layers/tree _proctor_written=/.proctor/upper/tree

for _proctor_file in $1; do
    [ -f "/.proctor/layers/$_proctor_file" ] || _proctor_require the whole snapshot
done
# If the overlay was mounted too late, the bind shows an empty folder.
for _proctor_file in /.proctor/layers/tree/* /.proctor/layers/tree/.[!.]*; do
    [ -e "$_proctor_file" ] || continue
    [ -e "/workspace/${_proctor_file##*/}" ] || _proctor_require the snapshot at /workspace
    break
done
shift
_proctor_confirm "$@"
shift 5
# With no route but loopback's, the file holds only its heading.
{ read -r _proctor_rest && ! read -r _proctor_rest; } </proc/net/route || _proctor_require an empty network
_proctor_supervise _proctor_launch "$@"
_proctor_await_leave
exit "${_proctor_status:?}"
