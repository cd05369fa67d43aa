# shellcheck shell=sh
# Runs inside every sandbox, and becomes the check. It speaks on stderr before any of the check's code has
# run, so what it says about the start cannot be forged. Its names are reserved, because a variable that
# the request exports would otherwise be overwritten.

_proctor_say() { printf '\036proctor:%s\n' "$*" >&2; }

_proctor_refuse() {
    _proctor_say refused "$@"
    exit 1
}

# Leaves the program's path in _proctor_file.
_proctor_find() {
    _proctor_file=$1
    case $1 in
    */*) [ -e "$1" ] || _proctor_refuse no_program ;;
    *)
        _proctor_rest=$PATH:
        until _proctor_file=${_proctor_rest%%:*} && _proctor_file=${_proctor_file:-.}/$1 &&
            [ -f "$_proctor_file" ] && [ -x "$_proctor_file" ]; do
            _proctor_rest=${_proctor_rest#*:}
            [ -n "$_proctor_rest" ] || _proctor_refuse no_program
        done
        ;;
    esac
    if [ ! -f "$_proctor_file" ] || [ ! -x "$_proctor_file" ]; then _proctor_refuse not_executable; fi
}

# Arguments: the workspace if it has the made-up repository (or nothing), the folder, the program that must exist (or
# nothing), argv|script|pipeline, the command.
_proctor_launch() {
    [ -z "$1" ] || _proctor_git "$1"
    shift
    cd -P -- "$1" 2>/dev/null || _proctor_refuse no_folder
    unset OLDPWD
    [ -z "$2" ] || _proctor_find "$2"
    _proctor_kind=$3
    shift 3
    if [ "$_proctor_kind" = argv ]; then
        # A failed exec would look like the program's own 127.
        if IFS=' 	' read -r _proctor_word _proctor_next _proctor_rest 2>/dev/null <"$_proctor_file"; then
            [ "$_proctor_word" != '#!' ] || _proctor_word='#!'$_proctor_next
            case $_proctor_word in
            '#!'?*) [ -x "${_proctor_word#??}" ] || _proctor_refuse no_interpreter "${_proctor_word#??}" ;;
            esac
        fi
    else
        # Never by PATH, which the request may set.
        for _proctor_file in /bin/bash /usr/bin/bash /usr/local/bin/bash ''; do
            [ ! -x "$_proctor_file" ] || break
        done
        # shellcheck disable=SC3040
        if [ -n "$_proctor_file" ]; then
            set -- "$_proctor_file" --norc -o pipefail -c -- "$1"
        elif (set -o pipefail) 2>/dev/null; then
            set -- /bin/sh -o pipefail -c -- "$1"
        elif [ "$_proctor_kind" = pipeline ]; then
            _proctor_refuse no_pipefail
        else
            set -- /bin/sh -c -- "$1"
        fi
    fi
    _proctor_say started
    exec "$@"
}
