#!/bin/sh
# Prints a whole number of degrees Celsius in Fahrenheit.
echo $(($1 * 9 / 5 + 32))
