// Each thread keeps its number in thread-locals and under keys. Built as a library with -DLIBRARY.
//
//	thread_values LIBRARY
#include "spin.h"

#include <dlfcn.h>
#include <pthread.h>

#ifdef LIBRARY
__thread long in_library;

void library_work(long number)
{
	in_library = number;
	spin(0.1);
	STAY();
}
#else
__thread long in_program;
pthread_key_t first_key, late_key;
static void (*library_work)(long number);

__attribute__((noipa)) void *thread_main(void *number)
{
	in_program = (long)number + 1;
	pthread_setspecific(first_key, (char *)number + 2);
	pthread_setspecific(late_key, (char *)number + 3);
	library_work((long)number + 4);
	STAY();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	library_work = (void (*)(long))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "library_work");
	pthread_key_create(&first_key, NULL);
	for (int i = 0; i < 40; i++)
		pthread_key_create(&late_key, NULL);
	thread_main((void *)10);
	pthread_create(&thread, NULL, thread_main, (void *)20);
	return pthread_join(thread, NULL);
}
#endif
