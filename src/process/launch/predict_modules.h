// process/launch/predict_modules.h: the files that a command will run, worked out before it starts.
//
// With them analysed in advance, a launched command has script frames from its first sample, and a
// mistake in an expression is reported before anything runs. A wrong guess costs only time: what
// the process really maps is always looked up again.
#pragma once

#include "process/files/module.h"

// Appends the program (for a script, its interpreter), then its libraries.
void predict_modules(struct modules *modules, const char *path, struct module_list *out);

struct path_list VEC_OF(char *);
void path_list_drop(struct path_list *paths);

// Appends programs that a command may go on to run: those among its arguments and, if it is a
// script, among its words that is_wanted picks; the wanted interpreters of scripts named there; and
// whatever a shim like pyenv's stands for.
void predict_programs(const char *path, char *const *arguments,
		      bool (*is_wanted)(const char *word, void *context), void *context,
		      struct path_list *out);

// Whether a process of these could load other code, with dlopen or by running a program.
bool predict_may_load_more(const struct module_list *list);
