// cli/fleet.h: `record --push`, `--otlp` and `--rotate`: their options, and where each interval's
// profile goes.
//
//	if (fleet_owns_option(option))
//		TRY(fleet_option(&options, option, optarg));
//	...
//	TRY(fleet_create(&options, path, format, &write_options, &fleet)); // NULL if not wanted
//	each options.interval seconds, and at the end: fleet_submit(fleet, profile);
//	TRY(fleet_finish(fleet));
#pragma once

#include "cli/command.h"
#include "profile/export/push.h"
#include "profile/formats/format.h"

enum {
	OPTION_PUSH = OPTION_FIRST_LONG_ONLY + 512,
	OPTION_OTLP,
	OPTION_DROP_LABEL,
	OPTION_MAX_SERIES,
	OPTION_ROTATE,
	OPTION_INTERVAL,
	OPTION_KEEP,
	OPTION_SERVICE,
	OPTION_LABEL,
	OPTION_TENANT,
	OPTION_CREDENTIALS,
};

// clang-format off
#define FLEET_LONG_OPTIONS                                         \
	{"push", required_argument, NULL, OPTION_PUSH},            \
	{"otlp", required_argument, NULL, OPTION_OTLP},            \
	{"drop-label", required_argument, NULL, OPTION_DROP_LABEL}, \
	{"max-series", required_argument, NULL, OPTION_MAX_SERIES}, \
	{"rotate", no_argument, NULL, OPTION_ROTATE},              \
	{"interval", required_argument, NULL, OPTION_INTERVAL},    \
	{"keep", required_argument, NULL, OPTION_KEEP},            \
	{"service", required_argument, NULL, OPTION_SERVICE},      \
	{"label", required_argument, NULL, OPTION_LABEL},          \
	{"tenant", required_argument, NULL, OPTION_TENANT},        \
	{"credentials", required_argument, NULL, OPTION_CREDENTIALS}

#define FLEET_HELP                                                                       \
	"  --push URL            send each interval's profile to a Pyroscope server\n"   \
	"  --otlp URL            send it to an OpenTelemetry receiver, over HTTP\n"      \
	"  --rotate              write each interval's profile to FILE plus its time\n"  \
	"  --interval SECONDS    the length of an interval (default 10)\n"               \
	"  --keep N              with --rotate, keep only the newest N files\n"          \
	"  --service NAME        the service's name on the server; by default\n"          \
	"                        truestack, and with -a each workload's own\n"           \
	"  --label KEY=VALUE     a label for the server; repeatable\n"                   \
	"  --drop-label KEY      leave out a label of the samples; repeatable\n"         \
	"  --max-series N        with --push, at most N sets of labels (default 500)\n"  \
	"  --tenant ID           the tenant, or else $TRUESTACK_PUSH_TENANT\n"           \
	"  --credentials FILE    a file with USER:PASSWORD or a bearer token, or else\n" \
	"                        $TRUESTACK_PUSH_CREDENTIALS\n"
// clang-format on

// A zeroed one asks for nothing.
struct fleet_options {
	const char *push_url, *otlp_url;
	struct push_options push;
	bool is_host_wide; // so each workload is a service
	bool rotate;
	bool has_output; // -o was given: without --rotate, it gets the whole run's profile
	double interval; // seconds; fleet_create() fills in the default
	uint64_t keep;
};

static inline bool fleet_owns_option(int option)
{
	return option >= OPTION_PUSH && option <= OPTION_CREDENTIALS;
}

static inline bool fleet_is_wanted(const struct fleet_options *options)
{
	return options->push_url || options->otlp_url || options->rotate;
}

MUST_USE struct error *fleet_option(struct fleet_options *options, int option, const char *value);
void fleet_options_drop(struct fleet_options *options);

struct fleet;

// *ret is NULL if it is not wanted. path, format and write_options are for files, and
// have to outlast the fleet. Call this before launching a command: it takes the credentials out of
// the environment.
MUST_USE struct error *fleet_create(struct fleet_options *options, const char *path,
				    const struct format *format,
				    const struct write_options *write_options, struct fleet **ret);
// Takes the profile, and returns at once. Without start_ns and duration_ns, it is taken to cover
// the time since the one before.
void fleet_submit(struct fleet *fleet, struct profile *profile);
// Waits a few seconds at most for the server. Fails if a file or everything pushed was lost.
MUST_USE struct error *fleet_finish(struct fleet *fleet);
void fleet_destroy(struct fleet *fleet); // NULL is fine
DEFINE_DROP(fleet)
