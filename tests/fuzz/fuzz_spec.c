// Probe specs, and the arguments of --count-by.
#include "probe/bind/spec.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_spans(const struct spec *spec)
{
	size_t length = strlen(spec->text);
	assert(spec->place_span.start + spec->place_span.length <= length);
	vec_for_each(argument, &spec->arguments) {
		assert(argument->span.start + argument->span.length <= length);
		assert(strlen(argument->expression) == argument->span.length);
		assert(argument->type.bit_width + argument->type.bit_shift <= 64);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(heap) char *text = xstrndup((const char *)data, size);
	AUTO(spec) struct spec whole = {0}, arguments = {0};
	if (succeeded(spec_parse(text, &whole)))
		check_spans(&whole);
	if (succeeded(spec_parse_arguments(text, &arguments)))
		check_spans(&arguments);
	return 0;
}
