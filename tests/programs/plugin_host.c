// plugin_host ROUNDS SECONDS FIRST SECOND [PATH]: runs two plugins in turn, at the same address.
// With PATH, each is first copied over that one file.
#include "spin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void run(const char *label, const char *library, const char *path, double seconds)
{
	if (path) {
		int from = open(library, O_RDONLY),
		    to = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755);
		sendfile(to, from, NULL, 1 << 24);
		close(from);
		close(to);
	}
	void *plugin = dlopen(path ? path : library, RTLD_NOW);
	((void (*)(const char *, double))dlsym(plugin, "plugin_run"))(label, seconds);
	dlclose(plugin);
}

SEPARATE void with_first(char **argv, double seconds)
{
	run("one", argv[3], argv[5], seconds);
	STAY();
}

SEPARATE void with_second(char **argv, double seconds)
{
	run("two", argv[4], argv[5], seconds);
	STAY();
}

int main(int argc, char **argv)
{
	for (long round = strtol(argv[1], NULL, 10); argc > 4 && round > 0; round--) {
		with_first(argv, strtod(argv[2], NULL));
		with_second(argv, strtod(argv[2], NULL));
	}
	return 0;
}
