// cli/target.h: the options that say what to look at and how to read its stacks, which record, top,
// trace and dump share.
//
//	if (target_owns_option(option))
//		TRY(target_option(&options, option, optarg));
//	...
//	TRY(target_session_options(&options, reader.rest, &session_options));
#pragma once

#include "cli/command.h"
#include "record/session.h"

enum {
	OPTION_CGROUP = OPTION_FIRST_LONG_ONLY + 256,
	OPTION_CONTAINER,
	OPTION_UNIT,
	OPTION_FRAME,
	OPTION_CAPTURE,
	OPTION_RECIPE,
	OPTION_TAG,
	OPTION_ENGINE,
};

// clang-format off
#define TARGET_SHORT_OPTIONS "p:ad:"
#define TARGET_LONG_OPTIONS                                 \
	{"pid", required_argument, NULL, 'p'},              \
	{"all", no_argument, NULL, 'a'},                    \
	{"duration", required_argument, NULL, 'd'},         \
	CGROUP_LONG_OPTIONS
#define CGROUP_LONG_OPTIONS                                       \
	{"cgroup", required_argument, NULL, OPTION_CGROUP},       \
	{"container", required_argument, NULL, OPTION_CONTAINER}, \
	{"unit", required_argument, NULL, OPTION_UNIT}
#define RECIPE_LONG_OPTIONS                                 \
	{"frame", required_argument, NULL, OPTION_FRAME},   \
	{"recipe", required_argument, NULL, OPTION_RECIPE}
#define TAG_LONG_OPTION {"tag", required_argument, NULL, OPTION_TAG}
#define CAPTURE_LONG_OPTION {"capture", required_argument, NULL, OPTION_CAPTURE}
#define ENGINE_LONG_OPTION {"engine", required_argument, NULL, OPTION_ENGINE}

#define CGROUP_HELP                                                                       \
	"  --container NAME      a container, by name or id; or a pod, or POD/CONTAINER\n" \
	"  --unit NAME           a systemd unit\n"                                        \
	"  --cgroup PATH         the processes of a cgroup, and of those below it\n"
#define TARGET_HELP                                                                       \
	"  -- COMMAND...         launch it, and follow its descendants\n"                 \
	"  -p, --pid PID[,PID]   running processes, by id or by name, and descendants\n"  \
	CGROUP_HELP                                                                       \
	"  -a, --all             every process of this PID namespace\n"                   \
	"  -d, --duration SECS   stop after this long; a launched command runs on\n"
#define RECIPE_HELP                                                                       \
	"  --frame 'FUNC=EXPR'   name each frame of FUNC by a C expression; repeatable\n" \
	"  --recipe FILE         read an interpreter as FILE describes; repeatable\n"
#define TAG_HELP                                                                          \
	"  --tag 'KEY=FUNC:EXPR' label the samples inside FUNC with the value of EXPR\n"
#define CAPTURE_HELP                                                                      \
	"  --capture entry       evaluate each --frame in a probe at its function's entry\n"
#define ENGINE_HELP                                                                       \
	"  --engine bpf|ptrace   ptrace needs no privilege; default bpf where permitted\n"
// clang-format on

// A zeroed one has no options yet.
struct target_options {
	struct target target;
	char *found_cgroup; // of a container or a unit
	double duration;    // seconds; 0 for no limit
	struct string_list frames, tags, recipe_files;
	bool capture_entry;
	enum engine_choice engine;
	struct recipe_set *recipes;
};

bool target_owns_option(int option);
// It also takes OPTION_OPERAND, to refuse it with advice.
MUST_USE struct error *target_option(struct target_options *options, int option, const char *value);
// Checks the options, reads the recipes, and sets the members of *ret that they decide, which then
// point into *options. `command` is the words after "--", or NULL.
MUST_USE struct error *target_session_options(struct target_options *options, char **command,
					      struct session_options *ret);
void target_options_drop(struct target_options *options);

enum { TARGET_DEFAULT_RATE = 99 };
MUST_USE struct error *target_rate_option(const char *value, unsigned *ret); // -F

NEVER_NULL char *target_describe(const struct target *target); // for a title; the caller frees it

// When -d is up; UINT64_MAX without it.
uint64_t target_deadline(const struct target_options *options, const struct session *session);
// Polls the session until then at the latest. Returns false once the run is over: by the
// deadline, an interrupt or the target's end.
bool target_poll(struct session *session, uint64_t until_ns, uint64_t deadline_ns, int wake_fd);
// Says so if a launched command failed or is still running.
void target_report_launch(struct session *session);
