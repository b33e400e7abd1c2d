/* embedder SCRIPT ARGUMENT...: runs the script once for each argument, all at the same time, each
 * in a thread and a state of its own. */
#include "native.c" // NOLINT(bugprone-suspicious-include): a test builds one file

#include <pthread.h>
#include <stdlib.h>

static const char *script;

static void *run_script(void *argument)
{
	lua_State *L = new_state();
	int failed = luaL_loadfile(L, script);
	lua_pushstring(L, argument);
	if (failed || lua_pcall(L, 1, 0, 0)) {
		fprintf(stderr, "%s\n", lua_tostring(L, -1));
		exit(1);
	}
	lua_close(L);
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[argc];
	script = argv[1];
	for (int i = 2; i < argc; i++)
		pthread_create(&threads[i], NULL, run_script, argv[i]);
	for (int i = 2; i < argc; i++)
		pthread_join(threads[i], NULL);
}
