// process/launch/php_settings.h: what PHP's configuration files may say, without running PHP.
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <sys/types.h>

// Whether a file of any of the process's PHP installations turns the setting on. It is true as well
// if the process was told to look elsewhere. `program` is the path of PHP's own file, and `words`
// and `environment` have a NUL after each part.
bool php_setting_may_be_on(const char *setting, pid_t pid, const char *program,
			   const struct buffer *words, const struct buffer *environment);
