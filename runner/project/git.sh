# shellcheck shell=sh
# Makes a repository whose one commit holds the snapshot. The same snapshot always gives the same commit.
set -e
export GIT_AUTHOR_NAME=proctor GIT_AUTHOR_EMAIL=proctor@localhost GIT_AUTHOR_DATE='1577836800 +0000'
export GIT_COMMITTER_NAME=proctor GIT_COMMITTER_EMAIL=proctor@localhost GIT_COMMITTER_DATE='1577836800 +0000'
git init --quiet --template=
git symbolic-ref HEAD refs/heads/main
git -c core.looseCompression=1 add --all --force
git commit --quiet --allow-empty --message 'Snapshot by proctor'
