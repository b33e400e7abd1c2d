// profile/export/pyroscope.c: Pyroscope's ingest API.
#include "base/util.h"
#include "profile/export/outgoing.h"
#include "profile/formats/pprof.h"
#include "profile/merge.h"

// "service{key=value,...}".
static void put_series(const char *service, const struct label_list *common, struct buffer *query)
{
	AUTO(heap) char *name = outgoing_name(service, "./-");
	AUTO(buffer) struct buffer series = {0};
	buffer_printf(&series, "%s{", name);
	vec_for_each(label, common)
		buffer_printf(&series, "%s%s=%s", label == common->items ? "" : ",", label->key,
			      label->value);
	buffer_putc(&series, '}');
	http_put_escaped(query, series.data);
}

// The service's name is in the query, and a label of a sample must not contradict it.
static struct profile *without_service(const struct profile *profile, const char **service)
{
	struct profile *lean = profile_create_like(profile);
	AUTO(copier) struct copier copier = copier_between(lean, profile);
	profile_for_each_valued(entry, profile) {
		struct labels labels = *profile_labels_at(profile, entry.labels);
		AUTO(vec) struct label_list others = {0};
		for (size_t i = 0; i < labels.other_count; i++)
			if (streq(labels.others[i].key, LABEL_SERVICE))
				*service = labels.others[i].value;
			else
				vec_push(&others, labels.others[i]);
		labels.others = others.items;
		labels.other_count = others.count;
		struct sample sample = {profile_stack_at(lean, profile_labels(lean, &labels),
							 copier_path(&copier, entry.path))};
		memcpy(sample.values, entry.values, profile->value_count * sizeof(uint64_t));
		profile_add_sample(lean, &sample);
	}
	return lean;
}

static size_t encode(const struct profile *profile, const struct label_list *common,
		     struct buffer *query, struct buffer *body)
{
	const char *service = "";
	AUTO(profile) struct profile *lean = without_service(profile, &service);
	uint64_t from = profile->start_ns / NS_PER_SECOND,
		 until = (profile->start_ns + profile->duration_ns) / NS_PER_SECOND;
	buffer_puts(query, "?format=pprof&spyName=truestack&name=");
	put_series(service, common, query);
	buffer_printf(query, "&from=%lu&until=%lu", from, MAX(until, from + 1));

	FILE *stream = open_memstream(&body->data, &body->size);
	if (!stream)
		abort(); // out of memory, as in xmalloc()
	size_t plain_size = pprof_encode(lean, NULL, stream);
	fclose(stream);
	return plain_size;
}

// 422 is the answer to a bad profile, but also to an outage, and before 2.2 to a rate limit. The
// words are the names of the RPC codes, and the messages of the network, that the server passes on.
static bool tells_of_outage(const char *text)
{
	static const char *const words[] = {"unavailable", "exhausted",	 "rate limit", "deadline",
					    "timeout",	   "cancel",	 "connection", "internal",
					    "ingesters",   "empty ring", "replicas",   "too many"};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (strcasestr(text, words[i]))
			return !strstr(text, "invalid_argument");
	return false;
}

static enum verdict judge(const struct http_reply *reply, struct buffer *said)
{
	long status = reply->status;
	if (status / 100 == 2)
		return VERDICT_ACCEPTED;
	buffer_append(said, reply->body, strcspn(reply->body, "\r\n"));
	return status == 408 || status == 429 || status >= 500 ||
			       (status == 422 && tells_of_outage(reply->body))
		       ? VERDICT_TRY_LATER
		       : VERDICT_REFUSED;
}

// The limits are the server's defaults, less what it and we add. It takes 4 MiB in a profile, but
// its rate limit never lets more than 2 MiB pass at once.
const struct push_protocol protocol_pyroscope = {
	.flag = "--push",
	.example_url = "http://localhost:4040",
	.path = "/ingest",
	.headers = {"Content-Type: application/octet-stream"},
	.off_cpu_type = "blocked",
	.max_stacks = 16000,
	.max_bytes = 1 << 20,
	.max_frames = 1000 - 1,
	.keeps_series = true,
	.encode = encode,
	.judge = judge,
};
