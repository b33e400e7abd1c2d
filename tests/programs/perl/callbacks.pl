# callbacks.pl NATIVE.so [XSUB]: Perl and C call each other; or that XS sub is called, two deep.
use v5.26;
use Spin;
require DynaLoader;
my $boot = DynaLoader::dl_find_symbol(DynaLoader::dl_load_file($ARGV[0]), 'boot_Native');
DynaLoader::dl_install_xsub('Native::boot', $boot)->('Native');

sub leaf     { spin() }
sub inner    { Native::call(\&leaf) }
sub plain    { Native::call(\&inner) }
sub guarded  { Native::guarded(\&inner) }
sub text     { Native::text('inner()') }
sub multi    { Native::multicall(\&inner) }
sub idle     { }
sub between  { Native::multicall(\&idle, \&inner) }
sub catcher  { eval { inner() }; eval { die }; inner() }
sub catching { Native::call(\&catcher) }
sub in_sort  { my @sorted = sort { Native::call(\&inner) } 1, 2 }
sub tail     { my @sorted = sort { inner() } 1, 2 }
sub crossing { state $left = 50; $left-- ? Native::call(\&crossing) : spin() }
sub named    { Native->can($ARGV[1])->() }
sub outer    { named() }

outer() if $ARGV[1];
plain(); guarded(); text(); multi(); between(); catching(); in_sort(); tail(); crossing();
