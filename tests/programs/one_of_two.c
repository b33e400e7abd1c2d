// one_of_two SECONDS [READY]: two builds of this, with -DNAME, have the same size and different
// frames. With READY, it creates that file and then waits until it is gone.
#include "spin.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#ifndef PADDING
#define PADDING 8
#endif

SEPARATE void NAME(double seconds)
{
	volatile char padding[PADDING];
	padding[0] = 0;
	spin(seconds);
	padding[0] = 1;
}

int main(int argc, char **argv)
{
	if (argc > 2) {
		close(creat(argv[2], 0600));
		while (access(argv[2], F_OK) == 0)
			usleep(10000);
	}
	NAME(strtod(argv[1], NULL));
	STAY();
	return 0;
}
