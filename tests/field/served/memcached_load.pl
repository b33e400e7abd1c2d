# memcached_load.pl PORT: sets and gets for two or three seconds.
use strict;
use IO::Socket::INET;
use Socket qw(IPPROTO_TCP TCP_NODELAY);

my $server = IO::Socket::INET->new("127.0.0.1:$ARGV[0]") or die $!;
setsockopt $server, IPPROTO_TCP, TCP_NODELAY, 1;
my $batch = join "", map { "set key$_ 0 0 5 noreply\r\nvalue\r\n" } 1 .. 1000;
for (my $end = time + 3; time < $end;) {
    print $server "${batch}get key7\r\n";
    until (<$server> =~ /^END/) {}
}
