# Every way in which Perl code comes to run. Each case reaches spin() by a stack of its own.
use v5.26;
use utf8;
use warnings;
use Spin;
use List::Util qw(first reduce);
use Loaded;

BEGIN { spin() }
CHECK { spin() }
INIT { spin() }
END { spin() }

package Guard { sub DESTROY { main::spin() } }
package Tied { sub TIESCALAR { bless {} } sub FETCH { main::spin(); 'a' } }
package Missing { sub AUTOLOAD { main::spin() } }
package Café { sub crème { main::spin() } }
package Ключ { sub 名前 { main::spin() } }

sub one_line { spin() }
sub only_statement {
    my $result;
    if (@_) {
        $result =
            spin();
    }
    elsif (!$result) {

        $result = 1 + spin();
    }
    for my $round (1) {
        spin();
    }
    if ($result) {
        spin();
    }
}
sub jumps { goto &one_line }
sub recurses { $_[0] ? recurses($_[0] - 1) : spin() }
sub catches {
    eval { die "thrown\n" };
    eval { local $SIG{__DIE__} = sub { spin() }; die "thrown\n" };
    eval { my $guard = bless {}, 'Guard'; die "thrown\n" };
    spin();
}
sub compares { eval { spin() }; spin() }
sub renamed { local *__ANON__ = 'given_name'; sub { spin() }->() }

only_statement(1);
only_statement();
jumps();
recurses(3);
catches();
renamed();
Missing->anything;
Café::crème();
Ключ::名前();
{ my $guard = bless {}, 'Guard' }
my @sorted = sort { spin() } 1, 2;
@sorted = sort { my $order = spin(); $order } 1, 2;
@sorted = sort { eval { spin() } } 1, 2;
@sorted = sort compares 1, 2;
first { spin() } 1;
first { reduce { eval { spin() } } 1, 2 } 1;
'a' =~ /a(?{ spin() })/;
my $pattern = qr/a(?{ my $found = spin() })/;
'a' =~ $pattern;
(my $text = 'a') =~ s/a/spin()/e;
eval 'BEGIN { spin() } spin(); 1' or die;
{ local $SIG{USR1} = sub { spin() }; kill USR1 => $$; 1 }
{ local $SIG{__WARN__} = \&catches; warn }
tie my $tied, 'Tied';
first { $_ eq 'a' } $tied;
