# shellcheck shell=sh
# PID 1 of a check's container, after launcher.sh. Engines drop settings without a word, so it looks at
# the sandbox from inside before it starts the check. Being PID 1, it never passes on a `docker stop`, and
# a container that is killed ends without its closing report.
# Arguments: markers, traits, memory, processes, CPU quota, demanded limits, then the launcher's.

_proctor_require() { _proctor_refuse sandbox "the engine did not provide $*"; }

# Reads the first line of the first cgroup file that exists, for v2 and v1.
_proctor_read() {
    _proctor_value=
    for _proctor_file; do
        [ ! -r "/sys/fs/cgroup/$_proctor_file" ] || {
            read -r _proctor_value _proctor_rest <"/sys/fs/cgroup/$_proctor_file"
            return
        }
    done
}

_proctor_limit() {
    _proctor_name=$1 _proctor_most=$2
    shift 2
    [ -n "$_proctor_most" ] || return 0
    _proctor_read "$@"
    if ! { [ "$_proctor_value" -ge 0 ] && [ "$_proctor_value" -le "$_proctor_most" ]; } 2>/dev/null; then
        _proctor_say unenforced "$_proctor_name"
        case $_proctor_demanded in *"$_proctor_name"*) _proctor_refuse limit ;; esac
    fi
}

_proctor_traits=$2
_proctor_has() { case $_proctor_traits in *"$1"*) ;; *) false ;; esac }

for _proctor_file in $1; do
    [ -f "/.proctor/layers/$_proctor_file" ] || _proctor_require the whole snapshot
done
# If the overlay was mounted too late, the bind shows an empty folder.
for _proctor_file in /.proctor/layers/tree/* /.proctor/layers/tree/.[!.]*; do
    [ -e "$_proctor_file" ] || continue
    [ -e "/workspace/${_proctor_file##*/}" ] || _proctor_require the snapshot at /workspace
    break
done
[ -w /workspace ] || _proctor_require a workspace that takes new entries
# shellcheck disable=SC3067
_proctor_has overlay || { [ -k /workspace ] && [ ! -O /workspace ]; } || _proctor_require a read-only workspace

_proctor_found=
while read -r _proctor_name _proctor_value _proctor_rest; do
    case $_proctor_name$_proctor_value in
    Uid:61000 | CapBnd:0000000000000000 | NoNewPrivs:1 | Seccomp:2) _proctor_found=$_proctor_found$_proctor_name ;;
    esac
done </proc/self/status
# gVisor answers system calls itself, and keeps its own filter out of sight.
case $_proctor_found in
Uid:CapBnd:NoNewPrivs:Seccomp:) ;;
Uid:CapBnd:*) _proctor_has own-kernel || _proctor_require a seccomp filter and no new privileges ;;
*) _proctor_require an unprivileged user ;;
esac
# With no route but loopback's, the file holds only its heading.
_proctor_has online || { read -r _proctor_rest && ! read -r _proctor_rest; } </proc/net/route || _proctor_require an empty network

_proctor_demanded=$6
_proctor_limit memory "$3" memory.max memory/memory.limit_in_bytes
_proctor_limit processes "$4" pids.max pids/pids.max
_proctor_limit cpus "$5" cpu.max cpu/cpu.cfs_quota_us
shift 6

# The shell would die of a check's `kill -INT 0`, and would print "Killed" among the check's output.
trap : INT
exec 3>&2 2>/dev/null
(
    echo 1000 >/proc/self/oom_score_adj
    # A core dump may be piped to a program on the host.
    # shellcheck disable=SC3045
    ulimit -c 0
    exec 2>&3 3>&-
    _proctor_launch "$@"
)
_proctor_status=$?
kill -9 -1

_proctor_kills=0
for _proctor_file in memory.events memory/memory.oom_control; do
    [ ! -r "/sys/fs/cgroup/$_proctor_file" ] || while read -r _proctor_name _proctor_value; do
        [ "$_proctor_name" != oom_kill ] || _proctor_kills=$_proctor_value
    done <"/sys/fs/cgroup/$_proctor_file"
done
_proctor_read memory.peak memory/memory.max_usage_in_bytes
# Any write copies the tree's own folder up first.
_proctor_writes=some
[ ! -d /.proctor/upper ] || [ -e /.proctor/upper/tree ] || _proctor_writes=none
_proctor_say ended "$_proctor_status" "$_proctor_writes" "$_proctor_kills" "$_proctor_value" 2>&3
exit "$_proctor_status"
