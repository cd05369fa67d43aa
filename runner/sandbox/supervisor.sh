# shellcheck shell=sh disable=SC2154
# Follows launcher.sh in a container. Engines and clusters drop settings without a word, so it looks at the
# sandbox from inside before it starts the check. A container that is killed ends without its closing report.

# The image has no say in how shells start. A container's spec can only blank its variables, so they are removed here.
# shellcheck disable=SC3028,SC3044,SC3045
if [ -n "${BASH_VERSINFO-}" ]; then
    export -n SHELLOPTS BASHOPTS
    for _proctor_name in $(compgen -A function); do
        case $_proctor_name in _proctor_*) ;; *) unset -f "$_proctor_name" ;; esac
    done
fi
for _proctor_name in $_proctor_blanked ENV; do
    eval "[ -n \"\${$_proctor_name-}\" ] || unset $_proctor_name"
done

_proctor_require() { _proctor_refuse sandbox "the container lacks $*"; }

_proctor_has() { case $_proctor_traits in *"$1"*) ;; *) false ;; esac }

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

# Calls a function with the words of each line of a file. `read` takes a system call for each byte, so it is the last resort.
_proctor_each_line() {
    _proctor_text=$(
        PATH=$_proctor_path
        ! command -v cat >/dev/null || exec cat "$2"
        while read -r line; do printf '%s\n' "$line"; done <"$2"
    ) || _proctor_require a readable "$2"
    _proctor_blanks=$IFS IFS='
'
    set -f
    for _proctor_rest in $_proctor_text; do
        IFS=$_proctor_blanks
        # shellcheck disable=SC2086
        "$1" $_proctor_rest
    done
    IFS=$_proctor_blanks
    set +f
}

_proctor_note_mount() {
    _proctor_parents="$_proctor_parents$2 "
    [ "$5" != "$PWD" ] || _proctor_top=$1
    [ "$5" != /tmp ] || _proctor_device=$3
}

_proctor_note_status() {
    case $1${2-} in
    Uid:61000 | CapBnd:0000000000000000 | NoNewPrivs:1 | Seccomp:2) _proctor_found=$_proctor_found$1 ;;
    esac
}

# The workspace must be the folder $_proctor_tree, with nothing mounted inside it. This also tells the runner which
# kernel and which disk the container is on.
_proctor_confirm_mounts() {
    cd -P /workspace || _proctor_require a workspace
    _proctor_parents=' ' _proctor_top=none _proctor_device=
    _proctor_each_line _proctor_note_mount /proc/self/mountinfo
    case $_proctor_parents in *" $_proctor_top "*) _proctor_refuse covered ;; esac
    # gVisor gives each mount device numbers of its own.
    # shellcheck disable=SC3013
    _proctor_has own-kernel || [ . -ef "$_proctor_tree" ] || _proctor_refuse covered
    cd /
    read -r _proctor_value 2>/dev/null </proc/sys/kernel/random/boot_id && _proctor_say place "$_proctor_value" "$_proctor_device"
}

# Arguments: traits, memory, processes, CPU quota, demanded limits.
_proctor_confirm() {
    _proctor_traits=$1 _proctor_demanded=$5
    _proctor_confirm_mounts
    [ -w /workspace ] || _proctor_require a workspace that takes new entries
    # shellcheck disable=SC3067
    _proctor_has overlay || { [ -k /workspace ] && [ ! -O /workspace ]; } || _proctor_require a read-only workspace

    _proctor_found=
    _proctor_each_line _proctor_note_status /proc/self/status
    # gVisor answers system calls itself, and keeps its own filter out of sight.
    case $_proctor_found in
    Uid:CapBnd:NoNewPrivs:Seccomp:) ;;
    Uid:CapBnd:*) _proctor_has own-kernel || _proctor_require a seccomp filter and no new privileges ;;
    *) _proctor_require an unprivileged user ;;
    esac

    _proctor_limit memory "$2" memory.max memory/memory.limit_in_bytes
    _proctor_limit processes "$3" pids.max pids/pids.max
    _proctor_limit cpus "$4" cpu.max cpu/cpu.cfs_quota_us
    ! _proctor_has relayed || _proctor_await_relay
}

# The runner starts it beside this shell.
_proctor_await_relay() {
    { command -v perl || command -v python3 || command -v node; } >/dev/null || _proctor_refuse no_relay
    _proctor_value=0
    until [ -e /tmp/.proctor-relay ]; do
        [ $((_proctor_value += 1)) -lt 1500 ] || _proctor_require the relay to its proxy
        sleep 0.02
    done
}

# Its arguments are a command that ends in _proctor_launch. It does not return.
_proctor_supervise() {
    # The shell would die of a check's `kill 0`, and would print "Killed" among the check's output.
    trap : HUP INT QUIT TERM USR1 USR2
    exec 3>&2 2>/dev/null
    _proctor_start_watchdog
    (
        echo 1000 >/proc/self/oom_score_adj
        # A core dump may be piped to a program on the host.
        # shellcheck disable=SC3045
        ulimit -c 0
        exec 2>&3 3>&- 4<&-
        "$@"
    )
    _proctor_status=$?
    kill -9 -1
    [ "$_proctor_status" = 0 ] || _proctor_last_look

    _proctor_kills=0
    for _proctor_file in memory.events memory/memory.oom_control; do
        [ ! -r "/sys/fs/cgroup/$_proctor_file" ] || while read -r _proctor_name _proctor_value; do
            [ "$_proctor_name" != oom_kill ] || _proctor_kills=$_proctor_value
        done <"/sys/fs/cgroup/$_proctor_file"
    done
    _proctor_read memory.peak memory/memory.max_usage_in_bytes
    # Where there is an overlay, any write copies the tree's own folder up first.
    _proctor_writes=some
    [ ! -d /.proctor/upper ] || [ -e /.proctor/upper/tree ] || _proctor_writes=none
    _proctor_say ended "$_proctor_status" "$_proctor_writes" "$_proctor_kills" "$_proctor_value" 2>&3
}
