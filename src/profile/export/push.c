#include "profile/export/push.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "profile/export/export_thread.h"
#include "profile/export/http.h"
#include "profile/formats/pprof.h"
#include "profile/merge.h"

#include <ctype.h>
#include <limits.h>

// The server's default limits, less what it and we add.
enum {
	MAX_SAMPLES = 16000,
	MAX_BYTES = 4 << 20,
	MAX_FRAMES = 1000 - 1,
	MAX_LABELS = 20,
	MAX_LABEL_LENGTH = 1024,
	OLDEST_SECONDS = 55 * 60,
};
enum { QUEUE_BYTES = 16 << 20, MAX_CREDENTIALS_LENGTH = 16 << 10 };
static const uint64_t FIRST_DELAY_NS = NS_PER_SECOND / 2, MAX_DELAY_NS = 60 * NS_PER_SECOND,
		      FINISH_NS = 5 * NS_PER_SECOND;

struct push_request {
	struct push_request *next;
	struct buffer body;
	uint64_t from, until; // Unix seconds
};

struct push {
	struct http *http;
	struct buffer url; // up to the times
	char *server;	   // for messages: without a password or a path
	char *tenant_header, *credentials, *credentials_path;

	struct push_request *oldest, **end;
	size_t queued_bytes, sent, dropped;
	uint64_t delay_ns, due_ns; // of the next try; no delay while all is well
	_Atomic uint64_t deadline_ns;
	struct error *failure; // the latest
};

static bool has_any(const char *text, const char *unwanted)
{
	for (; *text; text++)
		if (iscntrl((unsigned char)*text) || strchr(unwanted, *text))
			return true;
	return false;
}

static struct error *check_label(const char *label)
{
	size_t key =
		strspn(label, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.");
	if (!key || isdigit((unsigned char)*label) || label[key] != '=' || !label[key + 1] ||
	    has_any(label + key + 1, "{},=") || strlen(label) > MAX_LABEL_LENGTH)
		return error_hint(error_create(ERROR_USAGE, "'%s' cannot be a label", label),
				  "write KEY=VALUE: a key of letters, digits, _ and ., and a value "
				  "without { } , or =");
	return NULL;
}

// "service{key=value,...}".
static struct error *put_series(const struct push_options *options, struct buffer *out)
{
	if (!*options->service || has_any(options->service, "{},= "))
		return error_create(ERROR_USAGE, "a service's name has no space, { } , or =");
	if (options->labels.count > MAX_LABELS)
		return error_create(ERROR_USAGE, "the server takes at most %d labels", MAX_LABELS);
	buffer_printf(out, "%s{", options->service);
	bool has_host = false;
	vec_for_each(label, &options->labels) {
		TRY(check_label(*label));
		has_host |= starts_with(*label, "host=");
		buffer_printf(out, "%s,", *label);
	}
	char host[HOST_NAME_MAX + 1] = {0};
	if (!has_host && gethostname(host, HOST_NAME_MAX) == 0 && *host && !has_any(host, "{},="))
		buffer_printf(out, "host=%s,", host);
	buffer_truncate(out, out->size - ends_with(out->data, ","));
	buffer_putc(out, '}');
	return NULL;
}

static struct error *set_url(struct push *push, const struct push_options *options)
{
	const char *url = options->url;
	if ((!starts_with(url, "http://") && !starts_with(url, "https://")) || has_any(url, " ?#"))
		return error_create(ERROR_USAGE, "--push takes the server's address, such as "
						 "http://localhost:4040, with no query");
	const char *host = strchr(url, '/') + 2, *path = strchrnul(host, '/');
	const char *at = memrchr(host, '@', (size_t)(path - host));
	host = at ? at + 1 : host;
	if (host == path)
		return error_create(ERROR_USAGE, "the address after --push names no host");
	push->server = xstrndup(host, (size_t)(path - host));

	AUTO(buffer) struct buffer series = {0};
	TRY(put_series(options, &series));
	buffer_append(&push->url, url, strlen(url) - ends_with(url, "/"));
	if (!ends_with(push->url.data, "/ingest"))
		buffer_puts(&push->url, "/ingest");
	buffer_puts(&push->url, "?format=pprof&spyName=truestack&name=");
	http_put_escaped(&push->url, series.data);
	return NULL;
}

// *out stays empty if there are none.
static struct error *read_credentials(const struct push *push, struct buffer *out)
{
	if (push->credentials_path)
		TRY(file_read(push->credentials_path, MAX_CREDENTIALS_LENGTH, out));
	else
		buffer_puts(out, push->credentials ?: "");
	while (out->size && isspace((unsigned char)out->data[out->size - 1]))
		buffer_truncate(out, out->size - 1);
	if (has_any(buffer_text(out), "") || (push->credentials_path && !out->size))
		return error_create(ERROR_FAILED,
				    "credentials are one line: USER:PASSWORD, or a bearer token");
	return NULL;
}

struct error *push_create(const struct push_options *options, struct push **ret)
{
	AUTO(push) struct push *push = NEW(struct push);
	push->end = &push->oldest;
	TRY(set_url(push, options));
	if (options->tenant && has_any(options->tenant, ""))
		return error_create(ERROR_USAGE, "a tenant has no control characters");
	if (options->tenant && *options->tenant)
		push->tenant_header = xasprintf("X-Scope-OrgID: %s", options->tenant);
	push->credentials = options->credentials ? xstrdup(options->credentials) : NULL;
	push->credentials_path =
		options->credentials_path ? xstrdup(options->credentials_path) : NULL;
	AUTO(buffer) struct buffer credentials = {0};
	TRY(read_credentials(push, &credentials));
	TRY(http_create(&push->http));
	*ret = TAKE(push);
	return NULL;
}

static void remove_oldest(struct push *push)
{
	AUTO(heap) struct push_request *request = push->oldest;
	push->oldest = request->next;
	if (!push->oldest)
		push->end = &push->oldest;
	push->queued_bytes -= request->body.size;
	buffer_drop(&request->body);
}

void push_destroy(struct push *push)
{
	if (!push)
		return;
	while (push->oldest)
		remove_oldest(push);
	http_destroy(push->http);
	buffer_drop(&push->url);
	free(push->server);
	free(push->tenant_header);
	free(push->credentials);
	free(push->credentials_path);
	error_destroy(push->failure);
	free(push);
}

static void drop_oldest(struct push *push, const char *reason)
{
	notice(NOTICE_WARNING, "dropping profiles for %s: %s", push->server, reason);
	remove_oldest(push);
	push->dropped++;
}

// The mixed view, without what the server would not keep or would make a series of.
static struct profile *for_server(const struct profile *profile)
{
	struct profile *lean = profile_create_like(profile);
	AUTO(copier) struct copier copier = copier_between(lean, profile);
	copier.drops_addresses = true;
	AUTO(vec) struct id_vec frames = {0};
	profile_for_each(entry, profile) {
		struct labels labels = *profile_labels_at(profile, entry.labels);
		labels.thread = NULL;
		labels.tid = 0;
		labels.other_count = 0;
		profile_path_frames(profile, entry.path, &frames);
		size_t kept = 0;
		vec_for_each(frame, &frames)
			if (!profile_frame_at(profile, *frame)->replaced)
				frames.items[kept++] = copier_frame(&copier, *frame);
		if (kept > MAX_FRAMES)
			labels.incomplete = "deeper than the server allows";
		profile_add(lean,
			    profile_stack(lean, profile_labels(lean, &labels), frames.items,
					  MIN(kept, MAX_FRAMES)),
			    entry.weight);
	}
	return lean;
}

// Returns false if the stacks from `first` up to `end` are too large for one request.
static bool encode_piece(const struct profile *profile, size_t first, size_t end,
			 struct buffer *ret)
{
	AUTO(heap) bool *wanted = xcalloc(profile->stacks.count, sizeof(bool));
	memset(wanted + first, true, end - first);
	AUTO(profile) struct profile *piece = profile_create_like(profile);
	piece->start_ns += first; // the server keeps only one profile of a series for each instant
	profile_add_all(piece, profile, wanted, 1);

	AUTO(buffer) struct buffer body = {0};
	FILE *stream = open_memstream(&body.data, &body.size);
	if (!stream)
		abort(); // out of memory, as in xmalloc()
	size_t plain_size = pprof_encode(piece, NULL, stream);
	fclose(stream);
	if (plain_size <= MAX_BYTES)
		buffer_append(ret, body.data, body.size);
	return plain_size <= MAX_BYTES;
}

static void enqueue_stacks(struct push *push, const struct profile *profile, size_t first,
			   size_t end)
{
	struct push_request request = {.from = profile->start_ns / NS_PER_SECOND,
				       .until = (profile->start_ns + profile->duration_ns) /
						NS_PER_SECOND};
	request.until = MAX(request.until, request.from + 1);
	if (end - first <= MAX_SAMPLES && encode_piece(profile, first, end, &request.body)) {
		*push->end = xmemdup(&request, sizeof(request));
		push->end = &(*push->end)->next;
		push->queued_bytes += request.body.size;
	} else if (end - first > 1) {
		enqueue_stacks(push, profile, first, (first + end) / 2);
		enqueue_stacks(push, profile, (first + end) / 2, end);
	} else {
		notice(NOTICE_WARNING, "leaving out a stack that is larger than the server allows");
	}
}

void push_enqueue(struct push *push, const struct profile *profile)
{
	if (!profile->total)
		return;
	AUTO(profile) struct profile *lean = for_server(profile);
	enqueue_stacks(push, lean, 0, lean->stacks.count);
	while (push->queued_bytes > QUEUE_BYTES)
		drop_oldest(push, "the queue is full");
}

// reply->status stays 0 if there was no reply.
static struct error *send_oldest(struct push *push, struct http_reply *reply)
{
	AUTO(buffer) struct buffer credentials = {0};
	TRY(read_credentials(push, &credentials));
	bool is_login = strchr(buffer_text(&credentials), ':');
	AUTO(heap) char *bearer = xasprintf("Authorization: Bearer %s", buffer_text(&credentials));
	const char *headers[5] = {"Content-Type: application/octet-stream", "Expect:"};
	size_t count = 2;
	if (credentials.size && !is_login)
		headers[count++] = bearer;
	headers[count] = push->tenant_header;

	AUTO(heap)
	char *url = xasprintf("%s&from=%lu&until=%lu", push->url.data, push->oldest->from,
			      push->oldest->until);
	struct http_request request = {.url = url,
				       .headers = headers,
				       .login = is_login ? credentials.data : NULL,
				       .body = &push->oldest->body,
				       .deadline_ns = &push->deadline_ns};
	TRY(http_post(push->http, &request, reply));
	if (reply->status / 100 == 2)
		return NULL;
	bool is_denied = reply->status == 401 || reply->status == 403;
	return error_create(ERROR_FAILED, "HTTP %ld%s%s%s", reply->status, *reply->text ? ": " : "",
			    reply->text,
			    is_denied ? " (check the credentials and the tenant)" : "");
}

// The jitter keeps a fleet from returning all at once.
static void back_off(struct push *push, uint64_t retry_after_seconds)
{
	if (!push->delay_ns)
		notice(NOTICE_INFO, "cannot push to %s: %s; retrying", push->server,
		       push->failure->message);
	push->delay_ns = MIN(push->delay_ns * 2 ?: FIRST_DELAY_NS, MAX_DELAY_NS);
	uint64_t now = monotonic_ns();
	uint64_t jitter = hash_bytes(&now, sizeof(now), 0) % (push->delay_ns / 2);
	push->due_ns = now + MAX(push->delay_ns - jitter,
				 MIN(retry_after_seconds, OLDEST_SECONDS) * NS_PER_SECOND);
}

static void try_oldest(struct push *push)
{
	struct http_reply reply = {0};
	struct error *err = send_oldest(push, &reply);
	if (!err) {
		if (push->delay_ns)
			notice(NOTICE_INFO, "pushing to %s again", push->server);
		remove_oldest(push);
		push->sent++;
		push->delay_ns = 0;
		return;
	}
	error_destroy(push->failure);
	push->failure = err;
	if (!reply.status || reply.status == 408 || reply.status == 429 || reply.status >= 500)
		back_off(push, reply.retry_after_seconds);
	else
		drop_oldest(push, err->message);
}

uint64_t push_step(struct push *push)
{
	while (push->oldest && push->oldest->from + OLDEST_SECONDS < (uint64_t)time(NULL))
		drop_oldest(push, "they are older than the server allows");
	if (push->oldest && monotonic_ns() >= push->due_ns)
		try_oldest(push);
	uint64_t now = monotonic_ns();
	return push->oldest ? MAX(push->due_ns, now) - now : EXPORT_THREAD_IDLE;
}

void push_hurry(struct push *push)
{
	push->deadline_ns = monotonic_ns() + FINISH_NS;
}

struct error *push_finish(struct push *push)
{
	push->due_ns = MIN(push->due_ns, monotonic_ns() + FIRST_DELAY_NS);
	push->delay_ns = MIN(push->delay_ns, FIRST_DELAY_NS);
	while (push->oldest && MAX(push->due_ns, monotonic_ns()) < push->deadline_ns) {
		uint64_t wait_ns = push_step(push);
		if (push->oldest && push->due_ns < push->deadline_ns)
			usleep((useconds_t)(wait_ns / NS_PER_US));
	}
	for (; push->oldest; push->dropped++)
		remove_oldest(push);
	if (!push->dropped)
		return NULL;
	struct error *err =
		error_create(ERROR_FAILED, "%zu of %zu profiles did not reach %s: %s",
			     push->dropped, push->dropped + push->sent, push->server,
			     push->failure ? push->failure->message : "no time was left");
	if (!push->sent)
		return err;
	notice_error(err);
	return NULL;
}
