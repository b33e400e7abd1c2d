// An addon. Node-API is stable, so the little that it uses is declared here.
#include "../burn.h"

#include <signal.h>
#include <stddef.h>

typedef void *napi_env, *napi_value, *napi_callback_info;
typedef napi_value napi_callback(napi_env, napi_callback_info);
int napi_get_cb_info(napi_env, napi_callback_info, size_t *, napi_value *, napi_value *, void **);
int napi_call_function(napi_env, napi_value, napi_value, size_t, const napi_value *, napi_value *);
int napi_create_function(napi_env, const char *, size_t, napi_callback *, void *, napi_value *);
int napi_set_named_property(napi_env, napi_value, const char *, napi_value);
int napi_get_value_double(napi_env, napi_value, double *);

static __thread double milliseconds;

static napi_value first_argument(napi_env env, napi_callback_info info)
{
	napi_value argument;
	napi_get_cb_info(env, info, &(size_t){1}, &argument, NULL, NULL);
	return argument;
}

__attribute__((noipa)) static napi_value call_back(napi_env env, napi_callback_info info)
{
	napi_value function = first_argument(env, info), result = NULL;
	napi_call_function(env, function, function, 0, NULL, &result);
	return result;
}

// The choice is made here, so that optimised callers meet nothing new and keep their code.
static napi_value report_and_burn(napi_env env, napi_callback_info info)
{
	if (milliseconds) {
		call_back(env, info);
		burn((long)milliseconds);
	}
	return NULL;
}

static napi_value set_milliseconds(napi_env env, napi_callback_info info)
{
	napi_get_value_double(env, first_argument(env, info), &milliseconds);
	return NULL;
}

static napi_value mark(napi_env env __attribute__((unused)),
		       napi_callback_info info __attribute__((unused)))
{
	raise(SIGURG);
	return NULL;
}

// The benchmark links stall.c in.
void stall_meter(long milliseconds) __attribute__((weak));

static napi_value meter(napi_env env, napi_callback_info info)
{
	set_milliseconds(env, info);
	if (milliseconds)
		stall_meter((long)milliseconds);
	return NULL;
}

static void export(napi_env env, napi_value exports, const char *name, napi_callback *callback)
{
	napi_value function;
	napi_create_function(env, name, -1, callback, NULL, &function);
	napi_set_named_property(env, exports, name, function);
}

napi_value napi_register_module_v1(napi_env env, napi_value exports)
{
	export(env, exports, "callBack", call_back);
	export(env, exports, "reportAndBurn", report_and_burn);
	export(env, exports, "setMilliseconds", set_milliseconds);
	export(env, exports, "mark", mark);
	export(env, exports, "meter", meter);
	return exports;
}
