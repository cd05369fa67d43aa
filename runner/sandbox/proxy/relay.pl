# The relay, for an image that has Perl. relay.rs describes the frames. It needs only perl-base.
use strict;
use IO::Socket::INET;
$SIG{PIPE} = 'IGNORE';
binmode $_ for *STDIN, *STDOUT;
$| = 1;
my @listeners = map { IO::Socket::INET->new(LocalAddr => "127.0.0.1:$_", Listen => 256, ReuseAddr => 1) // () } @ARGV;
open my $ready, '>', '/tmp/.proctor-relay' or die;
my ($heard, $latest, %open) = ('', 0);
sub frame { print pack 'N N/a*', @_ }
while (1) {
    my ($readable, $writable) = ('', '');
    vec($readable, fileno $_, 1) = 1 for *STDIN, @listeners, map { $_->{said_all} ? () : $_->{socket} } values %open;
    vec($writable, fileno $_->{socket}, 1) = 1 for grep { length $_->{unsent} } values %open;
    select($readable, $writable, undef, undef) > 0 or next;
    if (vec $readable, 0, 1) {
        sysread STDIN, $heard, 1 << 20, length $heard or exit;
        while (length $heard >= 8 and length $heard >= 8 + unpack 'x4 N', $heard) {
            my ($number, $bytes) = unpack 'N N/a*', $heard;
            substr $heard, 0, 8 + length $bytes, '';
            my $client = $open{$number} or next;
            $client->{unsent} .= $bytes;
            $client->{heard_all} = !length $bytes;
        }
    }
    while (my ($number, $client) = each %open) {
        my $socket = $client->{socket};
        if (vec $readable, fileno $socket, 1) {
            $client->{said_all} = !sysread $socket, my $bytes, 65536;
            frame $number, $bytes // '';
        }
        if (vec $writable, fileno $socket, 1) {
            my $sent = syswrite($socket, $client->{unsent}) // ($!{EAGAIN} ? 0 : length $client->{unsent});
            substr $client->{unsent}, 0, $sent, '';
        }
        next if !$client->{heard_all} or length $client->{unsent};
        frame $number, '' if !$client->{said_all};
        delete $open{$number};
    }
    for my $listener (grep { vec $readable, fileno $_, 1 } @listeners) {
        my $socket = $listener->accept or next;
        $socket->blocking(0);
        $open{++$latest} = { socket => $socket, unsent => '' };
        frame $latest, pack 'n', $listener->sockport;
    }
}
