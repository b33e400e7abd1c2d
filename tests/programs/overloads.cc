// Spends time in two overloads of one name, and in one of another's.
#include <ctime>

static inline __attribute__((always_inline)) void spin()
{
	for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;)
		for (volatile int i = 0; i < 10000; i = i + 1)
			continue;
}

void scale(int)
{
	spin();
}
void scale(double)
{
	spin();
}
void shift(int)
{
	spin();
}
void shift(double)
{
	spin();
}

int main()
{
	scale(1);
	scale(1.5);
	shift(1);
}
