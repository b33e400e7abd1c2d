# Calls and returns of every kind, between two signals that tell a tracer where to single-step.
# Each sub claims a file of its own name, so that a frame with another's place shows.
use v5.26;
use List::Util 'first';

# line 1 "leaf"
sub leaf { return $_[0] }
# line 1 "loops"
sub loops { for my $item (1) { leaf($item) } while (1) { return leaf(0) } }
# line 1 "jumps"
sub jumps { goto &leaf }
# line 1 "throws"
sub throws { die [] }
# line 1 "catches"
sub catches { eval { leaf(1) }; eval { throws() } }
# line 1 "compares"
sub compares { leaf(0) }
# line 1 "sorts"
sub sorts { my @sorted = sort compares 1, 2, 3; &first(\&compares, 1, 2) }
# line 1 "FETCH"
sub FETCH { leaf(1) }
sub TIESCALAR { bless [] }
# line 1 "DESTROY"
sub DESTROY { leaf(1) }
tie my $tied, 'main';
# line 1 "magic"
sub magic { my $value = $tied; my $object = bless []; 1 }

# line 1 "top"
for my $signal (0, 'URG') {    # the first round binds symbols and grows stacks
    kill $signal, $$;
    loops(); jumps(1); catches(); sorts(); magic();
    kill $signal, $$;
}
