// Keeps a script's name in every kind of place that a recipe can reach, and spins in run().
// With -DLIBRARY it is the library that the program links to.
//
//	reachable SECONDS
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef LIBRARY

__thread long padding[3] = {1, 2, 3};
__thread const char *library_tls;
static __thread const char *volatile hidden_tls;
static const char *volatile library_static = "library_static";
const char *copied = "the original, which nothing uses";

void library_prepare(void)
{
	library_tls = "library_tls";
	hidden_tls = "hidden_tls";
	copied = "copied";
	library_static = "library_static";
}

void library_run(void (*spin)(void))
{
	spin();
	padding[0]++;
}

#else

struct frame {
	const char *name;
	struct frame *caller;
};

extern const char *copied;
void library_prepare(void);
void library_run(void (*spin)(void));

__thread char odd_size[5] = "odd";
__thread _Alignas(64) const char *volatile program_tls;
static const char *volatile file_local;
pthread_key_t first_key, late_key;
static double seconds;

// inner, middle, outer, middle, outer, ...
struct frame cyclic[] = {{"inner", &cyclic[1]}, {"middle", &cyclic[2]}, {"outer", &cyclic[1]}};
struct frame wild[] = {{"inner", &wild[1]}, {"middle", (struct frame *)0x10}};

static void spin(void)
{
	if (seconds > 10) // for whoever attaches
		write(1, "", 1);
	while ((double)clock() / CLOCKS_PER_SEC < seconds)
		for (volatile int i = 0; i < 100000; i++)
			;
}

__attribute__((noinline)) void *run(void *unused)
{
	program_tls = "program_tls";
	pthread_setspecific(first_key, "first_key");
	pthread_setspecific(late_key, "late_key");
	library_prepare();
	library_run(spin);
	return copied ? unused : odd_size;
}

int main(int argc, char **argv)
{
	seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
	file_local = "file_local";
	program_tls = "the main thread's";
	pthread_key_create(&first_key, NULL);
	for (int i = 0; i < 70; i++)
		pthread_key_create(&late_key, NULL);
	pthread_t thread;
	return pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL);
}

#endif
