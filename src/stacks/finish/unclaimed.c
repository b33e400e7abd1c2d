#include "stacks/finish/unclaimed.h"

#include "arch/host.h"
#include "arch/way_out.h"
#include "process/memory.h"

enum { MAX_KNOWN_WAYS = 1 << 16, COMPARED_BYTES = 16 };
_Static_assert(sizeof(struct way_out) == 3 * sizeof(uint32_t), "it is interned as bytes");

// A JIT reuses addresses, so a result is kept under the bytes that are there too.
static struct way_out way_out_at(struct jit *jit, pid_t tid, uint64_t pc)
{
	uint8_t bytes[COMPARED_BYTES];
	size_t page = (size_t)getpagesize(), size = MIN(sizeof(bytes), page - pc % page);
	if (jit->is_recorded || !procfs_read_memory(tid, pc, bytes, size))
		return (struct way_out){WAY_OUT_UNKNOWN};
	if (jit->ways_by_code.count == MAX_KNOWN_WAYS)
		map_drop(&jit->ways_by_code);
	bool is_new;
	union map_value *known = map_slot(&jit->ways_by_code, hash_bytes(bytes, size, pc), &is_new);
	if (is_new) {
		AUTO(remote_memory) struct remote_memory memory = {.tid = tid};
		struct way_out way = way_out_find(ARCH_HOST, pc, remote_memory_read, &memory);
		known->number = intern(&jit->ways, &way, sizeof(way));
	}
	return *(const struct way_out *)interned_data(&jit->ways, (uint32_t)known->number);
}

bool unclaimed_step(struct jit *jit, pid_t tid, const struct thread_view *view,
		    const struct walked_frame *frame, struct own_step *ret)
{
	const struct arch *arch = view->arch;
	const struct registers *own = &frame->registers;
	struct way_out way = arch == ARCH_HOST ? way_out_at(jit, tid, own->value[arch->pc])
					       : (struct way_out){0};
	if (way.kind != WAY_OUT_BY_STACK_POINTER)
		return false;
	uint64_t cfa = own->value[arch->sp] + way.frame_size;
	struct registers *caller = &ret->caller;
	*ret = (struct own_step){.status = WALK_GOING_ON};
	caller->known = REGISTER_BIT(arch->pc) | REGISTER_BIT(arch->sp) |
			((way.fp_slot ? ~0ULL : own->known) & REGISTER_BIT(arch->fp));
	caller->value[arch->sp] = cfa;
	caller->value[arch->fp] = own->value[arch->fp];
	return thread_view_read(view, cfa - arch->word_size, &caller->value[arch->pc],
				arch->word_size) &&
	       (!way.fp_slot || thread_view_read(view, cfa - way.fp_slot, &caller->value[arch->fp],
						 arch->word_size)) &&
	       address_space_find(view->space, caller->value[arch->pc] - 1);
}

bool unclaimed_step_was_wrong(struct jit *jit, pid_t tid, const struct native_frame *frame)
{
	struct way_out way = frame->size ? way_out_at(jit, tid, frame->pc + !frame->is_interrupted)
					 : (struct way_out){0};
	bool is_wrong = way.kind == WAY_OUT_BY_STACK_POINTER &&
			MIN(way.frame_size, NATIVE_FRAME_MAX_SIZE) != frame->size;
	jit->has_frameless_code |= is_wrong;
	return is_wrong;
}
