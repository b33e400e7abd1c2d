#include "profile/export/push.h"

#include "base/file.h"
#include "base/notice.h"
#include "base/util.h"
#include "profile/export/export_thread.h"
#include "profile/export/outgoing.h"
#include "profile/labels.h"
#include "profile/merge.h"

#include <ctype.h>
#include <limits.h>

// Pyroscope takes 30 labels of 2,048 bytes, 5,000 series from all hosts, and nothing an hour old.
enum {
	MAX_LABELS = 20,
	MAX_LABEL_LENGTH = 1024,
	DEFAULT_MAX_SERIES = 500,
	OLDEST_SECONDS = 55 * 60
};
enum { QUEUE_BYTES = 16 << 20, MAX_CREDENTIALS_LENGTH = 16 << 10 };
// A request that has failed this often lets others go first. If those get through, it is the
// request that is at fault, and after as many more failures it is dropped.
enum { PATIENT_TRIES = 3 };
static const uint64_t FIRST_DELAY_NS = NS_PER_SECOND / 2, MAX_DELAY_NS = 60 * NS_PER_SECOND,
		      FINISH_NS = 5 * NS_PER_SECOND;

struct push_request {
	struct buffer url, body;
	uint64_t start_seconds; // since the epoch
	unsigned failures, own_failures;
	size_t sent_before; // push->sent at its last failure
};

struct push {
	struct outgoing outgoing;
	struct http *http;
	struct arena texts;
	const char *url, *server; // the second is for messages: without a password or a path
	const char *tenant_header, *credentials, *credentials_path;
	struct label_list labels;

	VEC(struct push_request) queue; // oldest first
	size_t queued_bytes, sent, dropped;
	uint64_t delay_ns, due_ns; // of the next try; no delay while all is well
	bool was_told_to_wait, is_hurrying;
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

static struct error *set_labels(struct push *push, const struct push_options *options)
{
	if (options->service && (!*options->service || has_any(options->service, "{},= ")))
		return error_create(ERROR_USAGE, "a service's name has no space, { } , or =");
	if (options->labels.count > MAX_LABELS)
		return error_create(ERROR_USAGE, "the server takes at most %d labels", MAX_LABELS);
	bool has_host = false;
	vec_for_each(label, &options->labels) {
		TRY(check_label(*label));
		char *value = arena_strdup(&push->texts, *label), *key = strsep(&value, "=");
		has_host |= streq(key, "host");
		vec_push(&push->labels, (struct label){key, value});
	}
	vec_for_each(key, &options->dropped_labels) {
		if (streq(*key, "incomplete") || streq(*key, "state"))
			return error_create(ERROR_USAGE,
					    "the label %s cannot be dropped: stacks "
					    "would mislead without it",
					    *key);
		has_host |= streq(*key, "host");
		intern_string(&push->outgoing.dropped_keys, *key);
	}
	char host[HOST_NAME_MAX + 1] = {0};
	if (!has_host && gethostname(host, HOST_NAME_MAX) == 0 && *host && !has_any(host, "{},="))
		vec_push(&push->labels, (struct label){"host", arena_strdup(&push->texts, host)});
	return NULL;
}

static struct error *set_url(struct push *push, const char *url)
{
	const struct push_protocol *protocol = push->outgoing.protocol;
	if ((!starts_with(url, "http://") && !starts_with(url, "https://")) || has_any(url, " ?#"))
		return error_create(ERROR_USAGE,
				    "%s takes the server's address, such as %s, with no query",
				    protocol->flag, protocol->example_url);
	const char *host = strchr(url, '/') + 2, *path = strchrnul(host, '/');
	const char *at = memrchr(host, '@', (size_t)(path - host));
	host = at ? at + 1 : host;
	if (host == path)
		return error_create(ERROR_USAGE, "the address after %s names no host",
				    protocol->flag);
	push->server = arena_strndup(&push->texts, host, (size_t)(path - host));
	AUTO(heap) char *base = xstrndup(url, strlen(url) - ends_with(url, "/"));
	push->url = arena_printf(&push->texts, "%s%s", base,
				 ends_with(base, protocol->path) ? "" : protocol->path);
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

static const char *kept(struct push *push, const char *text)
{
	return text ? arena_strdup(&push->texts, text) : NULL;
}

struct error *push_create(const struct push_protocol *protocol, const char *url,
			  const struct push_options *options, struct push **ret)
{
	AUTO(push) struct push *push = NEW(struct push);
	push->outgoing = (struct outgoing){protocol, kept(push, options->service),
					   .max_series = options->max_series ?: DEFAULT_MAX_SERIES};
	TRY(set_url(push, url));
	TRY(set_labels(push, options));
	if (options->tenant && has_any(options->tenant, ""))
		return error_create(ERROR_USAGE, "a tenant has no control characters");
	if (options->tenant && *options->tenant)
		push->tenant_header =
			arena_printf(&push->texts, "X-Scope-OrgID: %s", options->tenant);
	push->credentials = kept(push, options->credentials);
	push->credentials_path = kept(push, options->credentials_path);
	AUTO(buffer) struct buffer credentials = {0};
	TRY(read_credentials(push, &credentials));
	TRY(http_create(&push->http));
	*ret = TAKE(push);
	return NULL;
}

static void push_request_drop(struct push_request *request)
{
	buffer_drop(&request->url);
	buffer_drop(&request->body);
}

static void remove_request(struct push *push, struct push_request *request)
{
	push->queued_bytes -= request->body.size;
	push_request_drop(request);
	memmove(request, request + 1,
		(size_t)(vec_last(&push->queue) - request) * sizeof(*request));
	push->queue.count--;
}

void push_destroy(struct push *push)
{
	if (!push)
		return;
	vec_for_each(request, &push->queue)
		push_request_drop(request);
	vec_drop(&push->queue);
	vec_drop(&push->labels);
	outgoing_drop(&push->outgoing);
	http_destroy(push->http);
	arena_drop(&push->texts);
	error_destroy(push->failure);
	free(push);
}

static void drop_request(struct push *push, struct push_request *request, const char *reason)
{
	notice(NOTICE_WARNING, "dropping profiles for %s: %s", push->server, reason);
	remove_request(push, request);
	push->dropped++;
}

// Returns false if those stacks are too large for one request.
static bool enqueue_piece(struct push *push, const struct profile *profile, const uint32_t *stacks,
			  size_t count)
{
	const struct push_protocol *protocol = push->outgoing.protocol;
	if (count > protocol->max_stacks)
		return false;
	AUTO(heap) bool *wanted = xcalloc(profile->stacks.count, sizeof(bool));
	for (size_t i = 0; i < count; i++)
		wanted[stacks[i]] = true;
	AUTO(profile) struct profile *piece = profile_create_like(profile);
	if (protocol->keeps_series) // of which it takes only one profile for each instant
		piece->start_ns += stacks[0];
	profile_add_all(piece, profile, wanted, 1);

	struct push_request request = {.start_seconds = profile->start_ns / NS_PER_SECOND};
	buffer_puts(&request.url, push->url);
	if (protocol->encode(piece, &push->labels, &request.url, &request.body) >
	    protocol->max_bytes) {
		push_request_drop(&request);
		return false;
	}
	push->queued_bytes += vec_push(&push->queue, request)->body.size;
	return true;
}

static void enqueue_stacks(struct push *push, const struct profile *profile, const uint32_t *stacks,
			   size_t count)
{
	if (enqueue_piece(push, profile, stacks, count))
		return;
	if (count == 1)
		return notice(NOTICE_WARNING,
			      "leaving out a stack that is larger than the server allows");
	enqueue_stacks(push, profile, stacks, count / 2);
	enqueue_stacks(push, profile, stacks + count / 2, count - count / 2);
}

// The oldest, unless that has had its turn. Among those that all have, the one tried least.
static struct push_request *next_request(const struct push *push)
{
	struct push_request *next = push->queue.items;
	vec_for_each(request, &push->queue)
		if (next->failures >= PATIENT_TRIES && request->failures < next->failures)
			next = request;
	return next;
}

void push_enqueue(struct push *push, const struct profile *profile)
{
	AUTO(profile) struct profile *lean = outgoing_profile(&push->outgoing, profile);
	// It may be only what waits that the server does not like.
	if (push->queue.count && next_request(push)->failures >= PATIENT_TRIES &&
	    !push->was_told_to_wait)
		push->due_ns = 0;
	AUTO(map) struct map by_service = {0};
	profile_for_each_valued(entry, lean) {
		const char *service =
			labels_value(profile_labels_at(lean, entry.labels), LABEL_SERVICE, NULL);
		union map_value *slot = map_slot(
			&by_service, push->outgoing.protocol->keeps_series ? (uintptr_t)service : 0,
			NULL);
		struct id_vec *stacks = slot->pointer = slot->pointer ?: NEW(struct id_vec);
		vec_push(stacks, entry.id);
	}
	map_for_each(entry, &by_service) {
		AUTO(heap) struct id_vec *stacks = entry->value.pointer;
		enqueue_stacks(push, lean, stacks->items, stacks->count);
		vec_drop(stacks);
	}
	while (push->queued_bytes > QUEUE_BYTES)
		drop_request(push, push->queue.items, "the queue is full");
}

static struct error *post(struct push *push, const struct push_request *queued,
			  struct http_reply *reply)
{
	AUTO(buffer) struct buffer credentials = {0};
	TRY(read_credentials(push, &credentials));
	bool is_login = strchr(buffer_text(&credentials), ':');
	AUTO(heap) char *bearer = xasprintf("Authorization: Bearer %s", buffer_text(&credentials));
	const char *const *own = push->outgoing.protocol->headers;
	const char *headers[] = {own[0], own[1], "Expect:", push->tenant_header,
				 credentials.size && !is_login ? bearer : NULL};
	struct http_request request = {.url = queued->url.data,
				       .headers = headers,
				       .header_count = ARRAY_SIZE(headers),
				       .login = is_login ? credentials.data : NULL,
				       .body = &queued->body,
				       .deadline_ns = &push->deadline_ns};
	return http_post(push->http, &request, reply);
}

// Sets push->failure unless it is accepted.
static enum verdict send_request(struct push *push, const struct push_request *request,
				 struct http_reply *reply)
{
	AUTO(buffer) struct buffer said = {0};
	struct error *err = post(push, request, reply);
	enum verdict verdict =
		err ? VERDICT_TRY_LATER : push->outgoing.protocol->judge(reply, &said);
	if (verdict == VERDICT_ACCEPTED)
		return verdict;
	bool is_denied = reply->status == 401 || reply->status == 403;
	error_destroy(push->failure);
	push->failure =
		err
			?: error_create(ERROR_FAILED, "HTTP %ld%s%.200s%s", reply->status,
					said.size ? ": " : "", buffer_text(&said),
					is_denied ? " (check the credentials and the tenant)" : "");
	return verdict;
}

// The jitter keeps a fleet from returning all at once.
static void back_off(struct push *push, uint64_t retry_after_seconds)
{
	if (!push->delay_ns)
		notice(NOTICE_INFO, "cannot push to %s: %s; retrying", push->server,
		       push->failure->message);
	push->delay_ns = MIN(push->delay_ns * 2 ?: FIRST_DELAY_NS, MAX_DELAY_NS);
	push->was_told_to_wait = retry_after_seconds;
	uint64_t now = monotonic_ns();
	uint64_t jitter = hash_bytes(&now, sizeof(now), 0) % (push->delay_ns / 2);
	push->due_ns = now + MAX(push->delay_ns - jitter,
				 MIN(retry_after_seconds, OLDEST_SECONDS) * NS_PER_SECOND);
}

static void try_request(struct push *push, struct push_request *request)
{
	struct http_reply reply = {0};
	enum verdict verdict = send_request(push, request, &reply);
	if (verdict == VERDICT_ACCEPTED) {
		if (push->delay_ns)
			notice(NOTICE_INFO, "pushing to %s again", push->server);
		remove_request(push, request);
		push->sent++;
		push->delay_ns = 0;
		return;
	}
	request->own_failures += request->failures && request->sent_before != push->sent;
	request->sent_before = push->sent;
	if (verdict == VERDICT_REFUSED || request->own_failures == PATIENT_TRIES)
		return drop_request(push, request, push->failure->message);
	back_off(push, reply.retry_after_seconds);
	if (++request->failures == PATIENT_TRIES && !push->was_told_to_wait &&
	    next_request(push) != request)
		push->due_ns = 0;
}

uint64_t push_step(struct push *push)
{
	while (push->queue.count &&
	       push->queue.items->start_seconds + OLDEST_SECONDS < (uint64_t)time(NULL))
		drop_request(push, push->queue.items, "they are older than the server allows");
	uint64_t deadline_ns = push->deadline_ns;
	if (deadline_ns && !push->is_hurrying) {
		push->is_hurrying = true;
		push->due_ns = MIN(push->due_ns, monotonic_ns() + FIRST_DELAY_NS);
		push->delay_ns = MIN(push->delay_ns, FIRST_DELAY_NS);
	}
	uint64_t now = monotonic_ns();
	if (!push->queue.count || (deadline_ns && MAX(push->due_ns, now) >= deadline_ns))
		return EXPORT_THREAD_IDLE;
	if (now < push->due_ns)
		return push->due_ns - now;
	try_request(push, next_request(push));
	return 0;
}

void push_hurry(struct push *push)
{
	push->deadline_ns = monotonic_ns() + FINISH_NS;
}

struct error *push_finish(struct push *push)
{
	push->dropped += push->queue.count;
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
