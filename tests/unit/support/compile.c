#include "compile.h"

#include "base/alloc.h"
#include "unit.h"

void unit_shell(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	AUTO(heap) char *command = xvasprintf(format, args);
	va_end(args);
	// __FILE__ is relative to the build folder, and the tests are in a folder of that.
	AUTO(heap)
	char *script = xasprintf(
		"set -e; cd -P \"$(dirname \"$(readlink /proc/%d/exe)\")/..\"; "
		"PROGRAMS=$(realpath \"$(dirname %s)/../../programs\"); cd \"$OLDPWD\"; %s",
		getpid(), __FILE__, command);
	if (system(script) != 0)
		fail_msg("failed: %s", command);
}
