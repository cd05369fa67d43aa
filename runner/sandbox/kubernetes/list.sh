# shellcheck shell=sh
# Lists the folder $1, each folder before its contents. A name may hold a newline, and never two slashes.
# The check may have locked what it owns, so that is opened again on the way. busybox has no `-true`, and
# no check can make a block device.

if [ ! -r "$1" ] || [ ! -x "$1" ]; then chmod u+rx "$1"; fi
cd "$1" || exit
find . \( -type d ! -perm -500 -exec chmod u+rx {} \; -o -type f ! -perm -400 -exec chmod u+r {} \; -o ! -type b \) \
    -exec stat -c '%f|%s|%Y|%i %z|%n//' {} + && echo end//
