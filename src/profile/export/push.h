// profile/export/push.h: a client of Pyroscope's ingest API.
//
// A profile is cut into requests that keep within the server's default limits. These wait in a
// bounded queue, and are retried with back-off. One thread at a time may call, but for
// push_hurry().
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct push_options {
	const char *url;
	const char *service;
	VEC(const char *) labels; // "key=value"
	const char *tenant;	  // or NULL
	// "user:password" or a bearer token; or a file that holds one, read again for each request.
	const char *credentials, *credentials_path;
};

struct push;

// Checks the options, which it copies, and does not yet contact the server.
MUST_USE struct error *push_create(const struct push_options *options, struct push **ret);
void push_destroy(struct push *push); // NULL is fine
DEFINE_DROP(push)

void push_enqueue(struct push *push, const struct profile *profile);
// Sends one request if one is due. Returns the ns until the next, or UINT64_MAX if none waits.
uint64_t push_step(struct push *push);
// From now on there are only a few seconds left, also for a request that is under way.
void push_hurry(struct push *push);
// Uses those seconds on what still waits. Fails if the server has taken nothing at all.
MUST_USE struct error *push_finish(struct push *push);
