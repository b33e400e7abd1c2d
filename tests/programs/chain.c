// stall.c's meter under 40 distinct functions with frames of several sizes: chain SECONDS
// Link it with stall.c built with -Dmain=unused_main.
#include <stdlib.h>

void stall_meter(long milliseconds);

#define LINK(name, next, bytes)                               \
	__attribute__((noinline)) int name(long milliseconds) \
	{                                                     \
		volatile char frame[bytes];                   \
		frame[0] = 0;                                 \
		next(milliseconds);                           \
		return frame[0] + (int)milliseconds;          \
	}
#define FOUR(name, next)             \
	LINK(name##_d, next, 8)      \
	LINK(name##_c, name##_d, 40) \
	LINK(name##_b, name##_c, 72) \
	LINK(name, name##_b, 136)
#define TWENTY(name, next)       \
	FOUR(name##_5, next)     \
	FOUR(name##_4, name##_5) \
	FOUR(name##_3, name##_4) \
	FOUR(name##_2, name##_3) \
	FOUR(name, name##_2)

TWENTY(inner, stall_meter)
TWENTY(outer, inner)

int main(int argc, char **argv)
{
	return argc != 2 || outer((long)(strtod(argv[1], NULL) * 1000)) < 0;
}
