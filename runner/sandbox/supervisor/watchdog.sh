# shellcheck shell=sh disable=SC2154
# The watchdog's hands in the container: a child of the supervisor that takes the runner's orders on its input. It is
# there before the check starts, because an engine can start nothing once its disk is full.
# `command eval` keeps a shell alive when the check has left it no process to fork.

_proctor_room() {
    { read -r _proctor_rest _proctor_total _proctor_rest && read -r _proctor_rest && read -r _proctor_rest _proctor_free _proctor_rest; } </proc/meminfo
    _proctor_disk=
    # shellcheck disable=SC2016
    command eval '_proctor_disk=$(PATH=$_proctor_path; exec stat -f -c "%S %b %a %c %d" /tmp)'
    _proctor_say room "${_proctor_total:-0}" "${_proctor_free:-0}" "$_proctor_disk" 2>&3
}

# The file cache is left out, since the kernel can take it back.
_proctor_memory() {
    _proctor_total=0
    for _proctor_file in memory.stat memory/memory.stat; do
        [ ! -r "/sys/fs/cgroup/$_proctor_file" ] || while read -r _proctor_name _proctor_value; do
            case $_proctor_name in anon | rss | shmem) _proctor_total=$((_proctor_total + _proctor_value)) ;; esac
        done <"/sys/fs/cgroup/$_proctor_file"
    done
    _proctor_say memory "$_proctor_total" 2>&3
}

# Prints the bytes of each file that has lost its name and is still open or mapped, after its inode's number and a rank.
# A mapping may be much longer than what the file takes, so it ranks second.
_proctor_unlinked() {
    devices=" $(stat -c %d /tmp/) $(stat -c %d /workspace/) "
    for process in /proc/[0-9]*; do
        read -r state <"$process/stat" || continue
        case $state in *") Z "*) continue ;; esac
        [ -r "$process/fd" ] || echo unreadable
        stat -L -c '%h %d %i %b' "$process"/fd/* | while read -r links device inode blocks; do
            case $links$devices in "0 $device "* | 0*" $device ") echo "$inode 1 $((blocks * 512))" ;; esac
        done
        grep ' (deleted)$' "$process/maps" | while read -r range _ _ _ inode path; do
            case $path in /dev/* | /memfd:* | /SYSV* | /\[*) ;; *) echo "$inode 2 $((0x${range#*-} - 0x${range%-*}))" ;; esac
        done
    done
}

# Says the bytes and the inodes that the check holds, and whether that is all of them.
_proctor_files() (
    PATH=$_proctor_path bytes=0 inodes=0 extent=whole
    set -- /tmp/ /home/proctor/
    [ ! -e "$_proctor_written" ] || set -- "$@" "$_proctor_written"
    sizes=$(du -sk "$@") || extent=partial
    inodes=$(find "$@" | wc -l) || extent=partial
    # Not a here-document, which bash would write to the full disk.
    for size in $sizes; do
        case $size in /*) ;; *) bytes=$((bytes + size * 1024)) ;; esac
    done
    # Each inode counts once, by its best rank and its largest size.
    _proctor_unlinked | sort -k1,1n -k2,2n -k3,3nr | {
        last=
        while read -r inode _ size; do
            [ -n "$size" ] || extent=partial
            [ "$inode" = "$last" ] || bytes=$((bytes + ${size:-0})) inodes=$((inodes + 1))
            last=$inode
        done
        _proctor_say files "$bytes" "$inodes" "$extent" 2>&3
    }
)

# Gives the engine the room that it needs to end the container.
_proctor_clear() (
    PATH=$_proctor_path
    find /tmp/ /home/proctor/ /workspace/ -type f -user 61000 -exec rm -f {} +
)

_proctor_obey() {
    trap '' HUP INT QUIT TERM USR1 USR2
    # If it outlived a supervisor that was killed, it would hold the check's streams open.
    while read -r _proctor_order && kill -0 $$; do
        case $_proctor_order in
        room) _proctor_room ;;
        memory) _proctor_memory ;;
        pause) kill -STOP -1; _proctor_say pause 2>&3 ;;
        resume) kill -CONT -1 ;;
        files) command eval _proctor_files || _proctor_say files 0 0 partial 2>&3 ;;
        clear) command eval _proctor_clear; _proctor_say clear 2>&3 ;;
        esac
    done
}

# The check gets no input, unless it has a terminal.
_proctor_start_watchdog() {
    _proctor_has watched || return 0
    _proctor_room
    exec 4<&0 </dev/null
    _proctor_obey <&4 4<&- >/dev/null &
}

# Podman and Kubernetes drop the rest of the output if an order comes after the end. So the runner has the last word.
_proctor_await_leave() {
    _proctor_has watched || return 0
    while read -r _proctor_order && [ "$_proctor_order" != leave ]; do :; done <&4
}

# A check can fill the disk and fail between two of the runner's looks.
_proctor_last_look() {
    _proctor_has watched || return 0
    _proctor_room
    # shellcheck disable=SC2086
    set -- $_proctor_disk
    # Under 64 MiB or 4,096 inodes: the most at which the runner calls a disk exhausted.
    if [ $# = 5 ] && { [ $(($1 * $3)) -lt 67108864 ] || { [ "$4" != 0 ] && [ "$5" -lt 4096 ]; }; }; then
        command eval _proctor_files
    fi
}
