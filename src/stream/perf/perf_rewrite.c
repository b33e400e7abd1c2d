#include "stream/perf/perf_rewrite.h"

enum { WORD = sizeof(uint64_t) };

void perf_attr_rewrite(void *bytes, size_t size)
{
	struct perf_event_attr attr = perf_attr_of(bytes, size);
	if (!perf_attr_copies_stacks(&attr))
		return;
	attr.sample_type =
		(attr.sample_type & ~(uint64_t)PERF_STACK_FIELDS) | PERF_SAMPLE_CALLCHAIN;
	attr.sample_regs_user = attr.sample_stack_user = 0;
	attr.exclude_callchain_user = 0;
	memcpy(bytes, &attr, MIN(size, sizeof(attr)));
}

static void put_chain(const struct chain *chain, size_t room, struct buffer *out)
{
	size_t outside = MIN(chain->outside.count, room);
	size_t user = room > outside ? MIN(chain->user.count, room - outside - 1) : 0;
	uint64_t count = outside + (user ? 1 + user : 0);
	char *words = buffer_extend(out, WORD * (1 + count));
	words = mempcpy(words, &count, WORD);
	if (outside)
		words = mempcpy(words, chain->outside.items, outside * WORD);
	if (user)
		words = mempcpy(words, &(uint64_t){PERF_CONTEXT_USER}, WORD);
	// Like perf's own unwinder, this gives an address inside each call, which is in the right
	// function and line even if the call does not return.
	for (size_t i = 0; i < user; i++) {
		bool is_call = i < chain->frames.count && !chain->frames.items[i].interrupted;
		words = mempcpy(words, &(uint64_t){chain->user.items[i] - is_call}, WORD);
	}
}

void perf_sample_rewrite(struct cursor record, const struct perf_sample_layout *layout,
			 const struct chain *chain, struct buffer *out)
{
	size_t between = layout->registers - layout->after_chain;
	size_t after = record.size - layout->after_stack;
	buffer_append(out, record.data, layout->chain);
	put_chain(chain, (UINT16_MAX - layout->chain - between - after) / WORD - 1, out);
	buffer_append(out, record.data + layout->after_chain, between);
	buffer_append(out, record.data + layout->after_stack, after);
	memcpy(out->data + offsetof(struct perf_event_header, size),
	       &(uint16_t){(uint16_t)out->size}, sizeof(uint16_t));
}
