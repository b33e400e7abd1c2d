#include "cli/fleet.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "profile/export/export_thread.h"
#include "profile/export/rotation.h"
#include "profile/export/save.h"
#include "profile/merge.h"

#define CREDENTIALS_VARIABLE "TRUESTACK_PUSH_CREDENTIALS"

enum { DEFAULT_INTERVAL = 10, MAX_PUSH_INTERVAL = 30 * 60, MAX_KEPT = 1000000 };
static const double SHORTEST_INTERVAL = 0.1;

struct fleet {
	struct export_thread *exporter;
	struct push *push;
	struct rotation files;
	bool rotates;
	struct output_file whole_file; // open if the whole run is wanted in one file
	struct profile *whole;
	size_t unwritten;
	uint64_t interval_start_ns;
};

struct error *fleet_option(struct fleet_options *options, int option, const char *value)
{
	switch (option) {
	case OPTION_INTERVAL:
		return option_seconds("--interval", value, &options->interval);
	case OPTION_KEEP:
		return option_number("--keep", value, 1, MAX_KEPT, &options->keep);
	case OPTION_ROTATE:
		options->rotate = true;
		break;
	case OPTION_PUSH:
		options->push.url = value;
		break;
	case OPTION_SERVICE:
		options->push.service = value;
		break;
	case OPTION_LABEL:
		vec_push(&options->push.labels, value);
		break;
	case OPTION_TENANT:
		options->push.tenant = value;
		break;
	default:
		options->push.credentials_path = value;
	}
	return NULL;
}

void fleet_options_drop(struct fleet_options *options)
{
	vec_drop(&options->push.labels);
}

static struct error *check_options(const struct fleet_options *options)
{
	const struct push_options *push = &options->push;
	if (!push->url &&
	    (push->service || push->labels.count || push->tenant || push->credentials_path))
		return error_create(
			ERROR_USAGE,
			"--service, --label, --tenant and --credentials go with --push");
	if (options->keep && !options->rotate)
		return error_create(ERROR_USAGE, "--keep goes with --rotate");
	if (options->interval && !push->url && !options->rotate)
		return error_create(ERROR_USAGE, "--interval goes with --push or --rotate");
	if (options->interval && options->interval < SHORTEST_INTERVAL)
		return error_create(ERROR_USAGE, "--interval is at least %g seconds",
				    SHORTEST_INTERVAL);
	if (push->url && options->interval > MAX_PUSH_INTERVAL)
		return error_create(ERROR_USAGE, "with --push, --interval is at most %d seconds",
				    MAX_PUSH_INTERVAL);
	return NULL;
}

static void accept_profile(void *context, const struct profile *profile)
{
	struct fleet *fleet = context;
	if (fleet->push)
		push_enqueue(fleet->push, profile);
	struct error *err = fleet->rotates ? rotation_write(&fleet->files, profile) : NULL;
	fleet->unwritten += err != NULL;
	notice_error(err);
	if (fleet->whole_file.stream) {
		fleet->whole = fleet->whole ?: profile_create_like(profile);
		fleet->whole->duration_ns = profile->start_ns + profile->duration_ns -
					    MIN(fleet->whole->start_ns, profile->start_ns);
		profile_add_all(fleet->whole, profile, NULL, 1);
	}
}

static uint64_t work(void *context)
{
	struct fleet *fleet = context;
	return fleet->push ? push_step(fleet->push) : EXPORT_THREAD_IDLE;
}

static struct error *create_push(struct push_options options, struct push **ret)
{
	options.service = options.service ?: "truestack";
	options.tenant = options.tenant ?: getenv("TRUESTACK_PUSH_TENANT");
	options.credentials = getenv(CREDENTIALS_VARIABLE);
	TRY(push_create(&options, ret));
	unsetenv(CREDENTIALS_VARIABLE);
	return NULL;
}

struct error *fleet_create(struct fleet_options *options, const char *path,
			   const struct format *format, const struct write_options *write_options,
			   struct fleet **ret)
{
	TRY(check_options(options));
	*ret = NULL;
	if (!fleet_is_wanted(options))
		return NULL;
	options->interval = options->interval ?: DEFAULT_INTERVAL;
	AUTO(fleet) struct fleet *fleet = NEW(struct fleet);
	fleet->interval_start_ns = clock_ns(CLOCK_REALTIME);
	fleet->files = (struct rotation){path, format, write_options, options->keep};
	fleet->rotates = options->rotate;
	if (options->rotate)
		TRY(rotation_check(&fleet->files));
	else if (options->has_output)
		TRY(output_file_open(path, &fleet->whole_file));
	if (options->push.url)
		TRY(create_push(options->push, &fleet->push));
	TRY(export_thread_start((struct destination){accept_profile, work, fleet},
				&fleet->exporter));
	*ret = TAKE(fleet);
	return NULL;
}

void fleet_submit(struct fleet *fleet, struct profile *profile)
{
	uint64_t now = clock_ns(CLOCK_REALTIME);
	profile->start_ns = profile->start_ns ?: fleet->interval_start_ns;
	profile->duration_ns = profile->duration_ns ?: now - MIN(now, profile->start_ns);
	fleet->interval_start_ns = now;
	export_thread_submit(fleet->exporter, profile);
}

static void stop_exporter(struct fleet *fleet)
{
	if (fleet->push && fleet->exporter)
		push_hurry(fleet->push);
	export_thread_stop(TAKE(fleet->exporter));
}

struct error *fleet_finish(struct fleet *fleet)
{
	stop_exporter(fleet);
	if (fleet->whole) {
		struct error *err = profile_save(fleet->whole, fleet->files.format,
						 fleet->files.options, &fleet->whole_file);
		fleet->unwritten += err != NULL;
		notice_error(err);
	}
	if (fleet->push)
		TRY(push_finish(fleet->push));
	if (fleet->unwritten)
		return error_create(ERROR_FAILED, "%zu profiles could not be written",
				    fleet->unwritten);
	return NULL;
}

void fleet_destroy(struct fleet *fleet)
{
	if (!fleet)
		return;
	stop_exporter(fleet);
	push_destroy(fleet->push);
	output_file_drop(&fleet->whole_file);
	profile_destroy(fleet->whole);
	free(fleet);
}
