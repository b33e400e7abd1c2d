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
	VEC(struct push *) servers;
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
		options->push_url = value;
		break;
	case OPTION_OTLP:
		options->otlp_url = value;
		break;
	case OPTION_DROP_LABEL:
		vec_push(&options->push.dropped_labels, value);
		break;
	case OPTION_MAX_SERIES:
		return option_number("--max-series", value, 2, MAX_KEPT, &options->push.max_series);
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
	vec_drop(&options->push.dropped_labels);
}

static struct error *check_options(const struct fleet_options *options)
{
	const struct push_options *push = &options->push;
	bool sends = options->push_url || options->otlp_url;
	if (!sends && (push->service || push->labels.count || push->dropped_labels.count ||
		       push->tenant || push->credentials_path))
		return error_create(ERROR_USAGE, "--service, --label, --drop-label, --tenant and "
						 "--credentials go with --push or --otlp");
	if (push->max_series && !options->push_url)
		return error_create(ERROR_USAGE, "--max-series goes with --push");
	if (options->keep && !options->rotate)
		return error_create(ERROR_USAGE, "--keep goes with --rotate");
	if (options->interval && !fleet_is_wanted(options))
		return error_create(ERROR_USAGE, "--interval goes with --push, --otlp or --rotate");
	if (options->interval && options->interval < SHORTEST_INTERVAL)
		return error_create(ERROR_USAGE, "--interval is at least %g seconds",
				    SHORTEST_INTERVAL);
	if (sends && options->interval > MAX_PUSH_INTERVAL)
		return error_create(ERROR_USAGE, "for a server, --interval is at most %d seconds",
				    MAX_PUSH_INTERVAL);
	return NULL;
}

static void accept_profile(void *context, const struct profile *profile)
{
	struct fleet *fleet = context;
	vec_for_each(server, &fleet->servers)
		push_enqueue(*server, profile);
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
	uint64_t wait_ns = EXPORT_THREAD_IDLE;
	vec_for_each(server, &fleet->servers) {
		uint64_t own_ns = push_step(*server);
		wait_ns = MIN(wait_ns, own_ns);
	}
	return wait_ns;
}

static struct error *add_server(struct fleet *fleet, const struct push_protocol *protocol,
				const char *url, const struct fleet_options *chosen)
{
	struct push_options options = chosen->push;
	options.service = options.service ?: chosen->is_host_wide ? NULL : "truestack";
	options.tenant = options.tenant ?: getenv("TRUESTACK_PUSH_TENANT");
	options.credentials = getenv(CREDENTIALS_VARIABLE);
	struct push *server;
	TRY(push_create(protocol, url, &options, &server));
	vec_push(&fleet->servers, server);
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
	if (options->push_url)
		TRY(add_server(fleet, &protocol_pyroscope, options->push_url, options));
	if (options->otlp_url)
		TRY(add_server(fleet, &protocol_otlp, options->otlp_url, options));
	if (fleet->servers.count)
		unsetenv(CREDENTIALS_VARIABLE);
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
	vec_for_each(server, &fleet->servers)
		push_hurry(*server);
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
	for (uint64_t wait_ns; (wait_ns = work(fleet)) != EXPORT_THREAD_IDLE;)
		usleep((useconds_t)(wait_ns / NS_PER_US));
	struct error *failure = NULL;
	vec_for_each(server, &fleet->servers) {
		struct error *err = push_finish(*server);
		notice_error(failure ? err : NULL);
		failure = failure ?: err;
	}
	TRY(failure);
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
	vec_for_each(server, &fleet->servers)
		push_destroy(*server);
	vec_drop(&fleet->servers);
	output_file_drop(&fleet->whole_file);
	profile_destroy(fleet->whole);
	free(fleet);
}
