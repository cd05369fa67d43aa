# shellcheck shell=sh
# Fills the empty repository of repository.rs with one commit that holds the snapshot. Its configuration includes two
# named pipes, so whatever opens it waits for this, by whichever path git was called and with whichever variables.

_proctor_wanted=/dev/shm/.proctor-git-wanted
_proctor_filled=/dev/shm/.proctor-git-filled

# Takes out of the index what the whiteouts beneath a folder hide.
_proctor_git_hide() {
    for _proctor_file in "$1"/* "$1"/.[!.]* "$1"/..?*; do
        if [ -L "$_proctor_file" ]; then
            continue
        elif [ -d "$_proctor_file" ]; then
            _proctor_git_hide "$_proctor_file" || return
        elif [ -c "$_proctor_file" ]; then
            git rm -qrf --cached --ignore-unmatch -- "$_proctor_file" || return
        fi
    done
}

# The check may have written in the workspace by now, so the files come from where it cannot.
_proctor_git_add() {
    if [ -d /.proctor/source ]; then
        _proctor_lower=
        for _proctor_layer in /.proctor/source/*; do
            cd "$_proctor_layer" || return
            [ -z "$_proctor_lower" ] || _proctor_git_hide . || return
            _proctor_lower=$_proctor_layer
            # As large files they go into one pack, which is much quicker than a file for each.
            git -c core.bigFileThreshold=1 add --force --ignore-removal . || return
        done
    elif [ -k . ]; then
        # A pod has no layers. In its read-only workspace, the captured files are another user's.
        find . -path ./.git -prune -o ! -type d ! -user proctor -print0 | git update-index --add -z --stdin
    else
        git ls-files -z --others --exclude-from=.git/info/exclude | git update-index --add -z --stdin
    fi
}

# Takes the workspace. The commit is the one that `--git` makes. A sandbox without git keeps the empty repository.
_proctor_git_fill() (
    PATH=$PATH:/usr/local/bin:/usr/bin:/bin
    command -v git >/dev/null || exit 0
    # A folder of its own, because git would wait for itself in the real one.
    export GIT_DIR="$1/.git/proctor-fill" GIT_WORK_TREE=. GIT_INDEX_FILE="$1/.git/index"
    export GIT_OBJECT_DIRECTORY="$1/.git/objects" GIT_LITERAL_PATHSPECS=1 HOME=/nonexistent XDG_CONFIG_HOME=
    export GIT_AUTHOR_NAME=proctor GIT_AUTHOR_EMAIL=proctor@localhost GIT_AUTHOR_DATE='1577836800 +0000'
    export GIT_COMMITTER_NAME=proctor GIT_COMMITTER_EMAIL=proctor@localhost GIT_COMMITTER_DATE='1577836800 +0000'
    cd "$1" && mkdir -p "$GIT_DIR/refs" .git/refs/heads .git/hooks .git/info && : >>.git/info/exclude &&
        echo 'ref: refs/heads/main' >"$GIT_DIR/HEAD" &&
        printf '[core]\ncompression=0\nfsync=none\nsafecrlf=false\nprotectNTFS=false\n' >"$GIT_DIR/config" &&
        _proctor_git_add && cd "$1" && _proctor_tree=$(git write-tree) &&
        echo 'Snapshot by proctor' | git commit-tree "$_proctor_tree" >.git/refs/heads/main &&
        git update-index -q --refresh && rm -r "$GIT_DIR"
)

# Lets through each git that opens the pipe.
_proctor_git_release() {
    while [ -p "$1" ]; do : >"$1"; done
}

_proctor_git_serve() {
    trap '' HUP INT QUIT TERM USR1 USR2
    exec 4>"$_proctor_wanted"
    # With half a repository, a check could find nothing to object to.
    _proctor_git_fill "$1" || {
        echo 'proctor: the made-up git repository could not be filled, so the check was stopped.' >&2
        kill -9 -1
    }
    : >"$1/.git/proctor-wait"
    exec 4>&-
    _proctor_git_release "$_proctor_filled" &
    _proctor_git_release "$_proctor_wanted"
}

# Takes the workspace.
_proctor_git() {
    if { [ -d /.proctor/source ] || [ -k "$1" ]; } &&
        { [ -p "$_proctor_wanted" ] || mkfifo "$_proctor_wanted" "$_proctor_filled" 2>/dev/null; }; then
        # An orphan, so that a check which waits for all of its children does not wait for it.
        (_proctor_git_serve "$1" >/dev/null &)
    else
        _proctor_git_fill "$1" || _proctor_refuse sandbox the made-up git repository could not be filled
    fi
}
