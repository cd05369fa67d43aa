# shellcheck shell=sh disable=SC2016
# The canary's listener and client, made of whichever tool the image has.

port=7879

has() { command -v "$1" >/dev/null; }

if has perl && perl -MIO::Socket::IP -e 1 2>/dev/null; then
    listen() {
        perl -MIO::Socket::IP -e '@how = (LocalPort => shift, Listen => 9, V6Only => 0);
            $it = IO::Socket::IP->new(@how, LocalHost => "::") || IO::Socket::IP->new(@how) || die; 1 while $it->accept' $port
    }
    connect() { perl -MIO::Socket::IP -e 'IO::Socket::IP->new(PeerHost => shift, PeerPort => shift, Timeout => 2) || die' "$1" $port; }
elif has python3; then
    listen() {
        python3 -c 'import socket as s, sys; both = s.has_dualstack_ipv6()
it = s.create_server(("", int(sys.argv[1])), family=s.AF_INET6 if both else s.AF_INET, dualstack_ipv6=both)
while True: it.accept()' $port
    }
    connect() { python3 -c 'import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 2)' "$1" $port; }
elif has busybox; then
    listen() { busybox nc -ll -p $port -e /bin/sh -c :; }
    connect() { busybox nc -w 2 "$1" $port </dev/null; }
else
    echo no-tool
    exit
fi

# Arguments: an address, and how often to try it.
reach() {
    tries=$2
    until connect "$1" >/dev/null 2>&1; do
        tries=$((tries - 1))
        [ $tries -gt 0 ] || { echo cut-off && return; }
        sleep 1
    done
    echo reached
}

"$@"
