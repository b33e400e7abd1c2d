# workers.pl threads|forks: two workers and their parent, each with stacks of its own.
use v5.26;
use Spin;

sub left   { spin() }
sub right  { eval { spin() } }
sub parent { spin() }

if ($ARGV[0] eq 'threads') {
    require threads;
    my @threads = map { threads->create($_) } \&left, \&right;
    parent();
    $_->join for @threads;
}
else {
    for my $work (\&left, \&right) {
        fork or $work->(), exit;
    }
    parent();
    1 while wait > 0;
}
