# spin() prints the frames that `caller` gives for its callers, then uses some CPU time.
# A line of output is NAME (FILE:LINE);... from the outermost frame.
package Spin;
use v5.26;
use warnings;

sub main::spin {
    my @frames;
    for (my $level = 0; my (undef, $file, $line) = caller $level; $level++) {
        unshift @frames, ((caller $level + 1)[3] // '(top level)') . " ($file:$line)";
    }
    utf8::encode(my $text = join(';', @frames) . "\n");
    syswrite STDOUT, $text;
    my $sum = 0;
    $sum += $_ for 1 .. $ENV{SPINS} // 800_000;
    return 1;
}

1;
