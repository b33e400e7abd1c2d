# stall.c's meter under DEPTH distinct subs, for half a second: stall.pl DEPTH ./libstall.so
use strict;
use DynaLoader;

my ($depth, $library) = @ARGV;
DynaLoader::dl_install_xsub("main::level_" . ($depth + 1), DynaLoader::dl_find_symbol(
    DynaLoader::dl_load_file($library), "stall_meter_for_half_a_second"));
eval join "", map { "sub level_$_ {\n    level_@{[$_ + 1]}();\n}\n" } 1 .. $depth;
level_1();
