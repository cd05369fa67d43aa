#!/bin/sh
# Each line of each file in tests/ is a test: degrees Celsius, and the Fahrenheit to expect. The output is TAP.
count=0
status=0

for table in tests/*.txt; do
    while read -r celsius fahrenheit; do
        count=$((count + 1))
        got=$(./convert.sh "$celsius")
        if [ "$got" = "$fahrenheit" ]; then
            echo "ok $count - $celsius C is $fahrenheit F"
        else
            echo "not ok $count - $celsius C is $fahrenheit F"
            echo "# got $got"
            status=1
        fi
    done <"$table"
done

echo "1..$count"
exit $status
