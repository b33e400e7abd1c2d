// profile/export/protocol.h: what differs between the kinds of server that push.c sends to.
#pragma once

#include "profile/export/http.h"
#include "profile/export/push.h"

#define LABEL_SERVICE "service_name"

enum verdict {
	VERDICT_ACCEPTED,
	VERDICT_REFUSED, // and it would be again
	VERDICT_TRY_LATER,
};

struct push_protocol {
	const char *flag, *example_url, *path;
	const char *headers[2];
	const char *off_cpu_type;		  // the name of that sample type
	size_t max_stacks, max_bytes, max_frames; // in a request, before compression; in a stack
	// Each set of labels is a series that the server has to keep, and a request is of one
	// service. Such a server has no use for threads, times or addresses.
	bool keeps_series;

	// Every stack has LABEL_SERVICE. `common` is the labels of all. Gives the body's size
	// before compression.
	size_t (*encode)(const struct profile *profile, const struct label_list *common,
			 struct buffer *query, struct buffer *body);
	// Appends what the server has said, if anything.
	enum verdict (*judge)(const struct http_reply *reply, struct buffer *said);
};
