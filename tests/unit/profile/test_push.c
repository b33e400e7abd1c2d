// What a push sends keeps within the server's limits, whatever the profile's size.
#include "unit.h"

#include "profile/export/push.h"
#include "profile/formats/read.h"

#include <netinet/in.h>
#include <pthread.h>

struct server {
	int socket;
	uint64_t total, cut;
	size_t requests, most_stacks, deepest, most_text;
};

static void weigh(struct server *server, const struct profile *profile)
{
	AUTO(vec) struct id_vec frames = {0};
	profile_for_each(entry, profile) {
		profile_path_frames(profile, entry.path, &frames);
		server->deepest = MAX(server->deepest, frames.count);
		if (*profile_labels_at(profile, entry.labels)->incomplete)
			server->cut += entry.weight;
	}
	size_t text = 0;
	vec_for_each(string, &profile->strings.values)
		text += string->size;
	server->most_text = MAX(server->most_text, text);
	server->most_stacks = MAX(server->most_stacks, profile->stacks.count);
	server->total += profile->total;
	server->requests++;
}

static void *serve(void *context)
{
	struct server *server = context;
	for (int client; (client = accept(server->socket, NULL, NULL)) >= 0;) {
		AUTO(stdio) FILE *request = fdopen(client, "r");
		size_t size = 0;
		for (char line[4096]; fgets(line, sizeof(line), request) && line[0] != '\r';)
			if (starts_with(line, "Content-Length:"))
				size = strtoul(strchr(line, ' '), NULL, 10);
		AUTO(heap) char *body = xmalloc(size);
		AUTO(profile) struct profile *profile = NULL;
		if (succeeded(profile_read(body, fread(body, 1, size, request),
					   &(struct read_options){"body"}, &profile)))
			weigh(server, profile);
		dprintf(client, "HTTP/1.0 200 OK\r\n\r\n");
	}
	return NULL;
}

// One stack for each of `count` functions, each `depth` frames deep.
static struct server push_profile(unsigned count, int name_length, unsigned depth)
{
	AUTO(profile) struct profile *profile = profile_create(PROFILE_CPU, 99);
	profile->start_ns = clock_ns(CLOCK_REALTIME);
	uint32_t labels = profile_labels(profile, &(struct labels){.comm = "app"});
	for (unsigned i = 0; i < count; i++) {
		AUTO(heap) char *name = xasprintf("%0*u", name_length, i);
		uint32_t frame = profile_frame(profile, &(struct frame){name}), path = PROFILE_ROOT;
		for (unsigned level = 0; level < depth; level++)
			path = profile_path(profile, path, frame);
		profile_add(profile, profile_stack_at(profile, labels, path), 1);
	}

	AUTO(fd) int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	assert_false(
		bind(listener, (struct sockaddr *)&address, sizeof(address)) ||
		listen(listener, 1) ||
		getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}));
	struct server server = {listener};
	pthread_t thread;
	assert_false(pthread_create(&thread, NULL, serve, &server));

	setenv("no_proxy", "*", true);
	AUTO(heap) char *url = xasprintf("http://127.0.0.1:%d", ntohs(address.sin_port));
	AUTO(push) struct push *push = NULL;
	assert_ok(push_create(&protocol_pyroscope, url, &(struct push_options){"test"}, &push));
	push_enqueue(push, profile);
	while (push_step(push) == 0)
		;
	shutdown(listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	assert_int_equal(server.total, count);
	return server;
}

TEST(many_stacks_are_split)
{
	assert_int_equal(push_profile(16000, 1, 1).requests, 1);
	assert_in_range(push_profile(16001, 1, 1).most_stacks, 1, 16000);
}

TEST(a_large_body_is_split)
{
	assert_in_range(push_profile(1000, 5000, 1).most_text, 1, 1 << 20);
}

TEST(a_deep_stack_is_cut_and_marked)
{
	assert_int_equal(push_profile(1, 1, 999).cut, 0);
	struct server server = push_profile(1, 1, 1024);
	assert_int_equal(server.cut, 1);
	assert_int_equal(server.deepest, 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_stacks_are_split),
		cmocka_unit_test(a_large_body_is_split),
		cmocka_unit_test(a_deep_stack_is_cut_and_marked),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
