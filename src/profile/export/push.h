// profile/export/push.h: sends profiles to a Pyroscope server, or to an OpenTelemetry receiver.
//
//	profile ─► outgoing.h: services, labels, units ─► pieces within the server's limits ─► queue
//
// The queue is bounded, and requests are retried with back-off. One thread at a time may call, but
// for push_hurry().
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct push_protocol;
extern const struct push_protocol protocol_pyroscope, protocol_otlp;

struct push_options {
	const char *service;	   // NULL gives each workload its own
	struct string_list labels; // "key=value"
	struct string_list dropped_labels;
	uint64_t max_series; // 0 for the default
	const char *tenant;  // or NULL
	// "user:password" or a bearer token; or a file that holds one, read again for each request.
	const char *credentials, *credentials_path;
};

struct push;

// Checks the options, which it copies, and does not yet contact the server.
MUST_USE struct error *push_create(const struct push_protocol *protocol, const char *url,
				   const struct push_options *options, struct push **ret);
void push_destroy(struct push *push); // NULL is fine
DEFINE_DROP(push)

void push_enqueue(struct push *push, const struct profile *profile);
// Sends one request if one is due. Returns the ns until the next, or UINT64_MAX if there is none.
uint64_t push_step(struct push *push);
// From now on there are only a few seconds left, also for a request that is under way.
void push_hurry(struct push *push);
// After the last step: says how much was lost. Fails if the server has taken nothing at all.
MUST_USE struct error *push_finish(struct push *push);
