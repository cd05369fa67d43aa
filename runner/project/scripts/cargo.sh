# shellcheck shell=sh
# Compiles a workspace's dependencies, while its own sources are empty programs. Arguments are cargo's.
# What was built from those empty programs is removed, so nothing can be mistaken for the real thing.
set -e
target=$(cargo locate-project --workspace --message-format plain)
target=${target%/*}/target
cargo build --tests --keep-going "$@" || true
own=$(cargo tree --workspace --prefix none)
for name in $(printf '%s\n' "$own" | sed -n 's|^\([^ ]*\) v[^/]*(/.*|\1|p' | sort -u); do
    find "$target" -type d -path "*/.fingerprint/$name-????????????????" -prune -exec rm -r {} +
done
find "$target" -type d \( -name incremental -o -name examples \) ! -path '*/build/*' -prune -exec rm -r {} +
find "$target" -type f -perm -100 ! -path '*/build/*' ! -name '*.so' -exec rm {} +
