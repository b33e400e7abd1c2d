# Blocks that are new in 5.36.
use v5.36;
use experimental qw(try defer);
use Spin;

sub tries ($fails) {
    try { spin(); die "thrown\n" if $fails }
    catch ($error) { spin() }
    finally { spin() }
}
sub defers {
    defer { spin() }
    return 1;
}
tries(1);
defers();
my @sorted = sort { tries(0) } 1, 2;
