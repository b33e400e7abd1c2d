# spin() prints the frames that `caller` gives for its callers, then uses some CPU time.
# A line of output is NAME (FILE:LINE);... from the outermost frame.
package Spin;
use v5.26;
use warnings;

sub stops {
    open my $status, '<', '/proc/self/status' or die $!;
    return (map { /^voluntary_ctxt_switches:\s+(\d+)/ } <$status>)[0];
}

sub main::spin {
    my @frames;
    for (my $level = 0; my (undef, $file, $line) = caller $level; $level++) {
        unshift @frames, ((caller $level + 1)[3] // '(top level)') . " ($file:$line)";
    }
    utf8::encode(my $text = join(';', @frames) . "\n");
    syswrite STDOUT, $text;
    # Under ptrace it goes on until it has been stopped often enough, or that seems hopeless.
    my ($sum, $enough) = (0, $ENV{STOPS_PER_SPIN} && stops() + $ENV{STOPS_PER_SPIN});
    for (1 .. 100) {
        $sum += $_ for 1 .. $ENV{SPINS} // 800_000;
        last if !$enough || stops() >= $enough;
    }
    return 1;
}

1;
