package Loaded;
BEGIN { main::spin() }
sub import { main::spin() }
main::spin();
