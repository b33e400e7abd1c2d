// profile/export/http.h: POST through libcurl.
//
// The library is loaded on first use: with its TLS and LDAP libraries it would otherwise add to
// the start-up time and memory of every command. The static program has a small one linked in.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdatomic.h>

struct http;

struct http_request {
	const char *url;
	const char *const *headers; // any may be NULL
	size_t header_count;
	const char *login; // "user:password", or NULL
	const struct buffer *body;
	const _Atomic uint64_t *deadline_ns; // monotonic, or 0; another thread may set it meanwhile
};

struct http_reply {
	long status;
	uint64_t retry_after_seconds;
	char body[1024]; // its start, and then a NUL
	size_t size;
};

MUST_USE struct error *http_create(struct http **ret);
void http_destroy(struct http *http); // NULL is fine
// Fails only if no reply came. Follows no redirects, so credentials go to that server alone.
MUST_USE struct error *http_post(struct http *http, const struct http_request *request,
				 struct http_reply *ret);
void http_put_escaped(struct buffer *url, const char *text);
