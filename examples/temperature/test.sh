#!/bin/sh
status=0

expect() {
    got=$(./convert.sh "$1")
    if [ "$got" = "$2" ]; then
        echo "ok - $1 C is $2 F"
    else
        echo "not ok - $1 C is $2 F, and not $got"
        status=1
    fi
}

expect 0 32
expect 100 212
expect -40 -40
exit $status
