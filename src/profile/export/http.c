#include "profile/export/http.h"

#include "base/util.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <nss.h>

enum { CONNECT_SECONDS = 10, REQUEST_SECONDS = 30 };

struct http {
	CURL *handle;
	__typeof__(curl_easy_init) *easy_init;
	__typeof__(curl_easy_cleanup) *easy_cleanup;
	__typeof__(curl_easy_setopt) *easy_setopt;
	__typeof__(curl_easy_perform) *easy_perform;
	__typeof__(curl_easy_getinfo) *easy_getinfo;
	__typeof__(curl_easy_strerror) *easy_strerror;
	__typeof__(curl_slist_append) *slist_append;
	__typeof__(curl_slist_free_all) *slist_free_all;
};

#ifdef TRUESTACK_STATIC
#define OPEN(file) (void *)(file)
#define LOAD(name) (http->name = curl_##name)
#else
#define OPEN(file) dlopen(file, RTLD_NOW)
#define LOAD(name) (http->name = dlsym(library, "curl_" #name))
#endif

static bool load_functions(struct http *http)
{
	void *library = OPEN("libcurl.so.4") ?: OPEN("libcurl-gnutls.so.4");
	return library && LOAD(easy_init) && LOAD(easy_cleanup) && LOAD(easy_setopt) &&
	       LOAD(easy_perform) && LOAD(easy_getinfo) && LOAD(easy_strerror) &&
	       LOAD(slist_append) && LOAD(slist_free_all);
}

// NULL for those that libcurl was built to use. The static program may be on any distribution.
static const char *certificate_authorities(void)
{
	const char *chosen = getenv("CURL_CA_BUNDLE");
#ifdef TRUESTACK_STATIC
	static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
					    "/etc/pki/tls/certs/ca-bundle.crt",
					    "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
	for (size_t i = 0; !chosen && i < ARRAY_SIZE(usual); i++)
		chosen = access(usual[i], R_OK) == 0 ? usual[i] : NULL;
#endif
	return chosen;
}

static size_t keep_start_of_reply(char *data, size_t size, size_t count, void *context)
{
	struct http_reply *reply = context;
	size_t part = MIN(size * count, sizeof(reply->body) - 1 - reply->size);
	memcpy(reply->body + reply->size, data, part);
	reply->size += part;
	return size * count;
}

static int is_past_deadline(void *context, curl_off_t to_receive, curl_off_t received,
			    curl_off_t to_send, curl_off_t sent)
{
	(void)to_receive, (void)received, (void)to_send, (void)sent;
	uint64_t deadline = *((const struct http_request *)context)->deadline_ns;
	return deadline && monotonic_ns() > deadline;
}

struct error *http_create(struct http **ret)
{
	AUTO(heap) struct http *http = NEW(struct http);
#ifdef TRUESTACK_STATIC
	// The host's other ways to find a name are shared libraries, for another C library than
	// ours.
	__nss_configure_lookup("hosts", "files dns");
#endif
	if (!load_functions(http))
		return error_hint(
			error_create(ERROR_UNSUPPORTED, "cannot load libcurl: %s", dlerror()),
			"install the package libcurl4");
	CURL *handle = http->handle = http->easy_init();
	if (!handle)
		return error_create(ERROR_FAILED, "cannot start libcurl");
	http->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
	http->easy_setopt(handle, CURLOPT_USERAGENT, "truestack/" TRUESTACK_VERSION);
	http->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	http->easy_setopt(handle, CURLOPT_TIMEOUT, (long)REQUEST_SECONDS);
	http->easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_start_of_reply);
	http->easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_past_deadline);
	http->easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
	const char *authorities = certificate_authorities();
	if (authorities)
		http->easy_setopt(handle, CURLOPT_CAINFO, authorities);
	*ret = TAKE(http);
	return NULL;
}

void http_destroy(struct http *http)
{
	if (http)
		http->easy_cleanup(http->handle);
	free(http);
}

struct error *http_post(struct http *http, const struct http_request *request,
			struct http_reply *ret)
{
	struct curl_slist *headers = NULL;
	for (size_t i = 0; i < request->header_count; i++)
		if (request->headers[i])
			headers = http->slist_append(headers, request->headers[i]);
	struct http_reply reply = {0};
	CURL *handle = http->handle;
	http->easy_setopt(handle, CURLOPT_URL, request->url);
	http->easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
	http->easy_setopt(handle, CURLOPT_USERPWD, request->login);
	http->easy_setopt(handle, CURLOPT_POSTFIELDS, request->body->data);
	http->easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
	http->easy_setopt(handle, CURLOPT_WRITEDATA, &reply);
	http->easy_setopt(handle, CURLOPT_XFERINFODATA, request);
	CURLcode result = http->easy_perform(handle);
	http->slist_free_all(headers);
	if (result != CURLE_OK)
		return error_create(ERROR_FAILED, "%s",
				    result == CURLE_ABORTED_BY_CALLBACK
					    ? "no reply in time"
					    : http->easy_strerror(result));
	curl_off_t retry_after = 0;
	http->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &reply.status);
	http->easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after);
	reply.retry_after_seconds = (uint64_t)MAX(retry_after, 0);
	*ret = reply;
	return NULL;
}

void http_put_escaped(struct buffer *url, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		buffer_printf(url,
			      (*c < 0x80 && isalnum(*c)) || strchr("-._~", *c) ? "%c" : "%%%02X",
			      *c);
}
