#include "bpf/read_windows.h"

#include "base/util.h"

enum { WIDEST_GAP = 160, WIDEST_WINDOW = 384, FURTHEST_MEMBER = 1 << 24 };
enum { NEARBY_VALUES = 64 };

static bool is_member_load(const struct fetch_insn *insn)
{
	return insn->op == FETCH_LOAD && insn->detail && !insn->in_kernel &&
	       insn->value > -FURTHEST_MEMBER && insn->value < FURTHEST_MEMBER;
}

// The bytes that a load wants a window to hold. Each size of nearby() has a window of its own.
static struct read_window wanted_by(const struct fetch_insn *load)
{
	if (load->detail == FETCH_NEARBY)
		return (struct read_window){FETCH_NEARBY - load->size, 0,
					    NEARBY_VALUES * load->size};
	return (struct read_window){load->detail, load->value, load->value + load->size};
}

static int by_type_and_offset(const void *left, const void *right)
{
	const struct read_window *a = left, *b = right;
	return a->type != b->type ? COMPARE(a->type, b->type) : COMPARE(a->start, b->start);
}

void read_windows_plan(const struct fetch_program *program, struct read_windows *ret)
{
	AUTO(vec) VEC(struct read_window) loads = {0};
	vec_for_each(insn, &program->insns)
		if (is_member_load(insn))
			vec_push(&loads, wanted_by(insn));
	vec_sort(&loads, by_type_and_offset);

	ret->count = 0;
	uint32_t used = sizeof(uint64_t); // the first word is for loads without a window
	for (size_t first = 0, next; first < loads.count; first = next) {
		struct read_window window = loads.items[first];
		for (next = first + 1; next < loads.count; next++) {
			const struct read_window *load = &loads.items[next];
			if (load->type != window.type || load->start - window.end > WIDEST_GAP ||
			    load->end - window.start >
				    MAX(WIDEST_WINDOW, window.end - window.start))
				break;
			window.end = MAX(window.end, load->end);
		}
		uint32_t size = (uint32_t)align_up((uint64_t)(window.end - window.start), 8);
		if (ret->count == FETCH_WINDOWS || used + size > FETCH_WINDOW_BYTES)
			continue;
		window.at = used;
		used += size;
		ret->items[ret->count++] = window;
	}
}

const struct read_window *read_windows_find(const struct read_windows *windows,
					    const struct fetch_insn *load)
{
	struct read_window wanted = wanted_by(load);
	for (size_t i = 0; is_member_load(load) && i < windows->count; i++) {
		const struct read_window *window = &windows->items[i];
		if (window->type == wanted.type && wanted.start >= window->start &&
		    wanted.end <= window->end)
			return window;
	}
	return NULL;
}
