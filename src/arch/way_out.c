#include "arch/way_out.h"

#include "base/map.h"

enum {
	MAX_INSTRUCTIONS = 4096,
	MAX_RETURNS = 4,
	MAX_INSTRUCTION_LENGTH = 16,
	MAX_FRAME_SIZE = 1 << 20
};
enum { FROM_FRAME_POINTER = FRAME_ALIGNED }; // as a base; no instruction has the id 0

struct path {
	uint64_t pc;
	struct frame_state state;
	struct frame_value fp_slot;  // from where the frame pointer was last loaded
	struct frame_value own_slot; // where this path has pushed its value at the start, if it has
};

// At the end of a mapping, fewer bytes are there.
static bool decode(const struct arch *arch, uint64_t pc, memory_reader *read, void *context,
		   struct instruction *ret)
{
	uint8_t bytes[MAX_INSTRUCTION_LENGTH];
	size_t size = sizeof(bytes);
	while (size && !read(context, pc, bytes, size))
		size--;
	return instruction_decode(&(struct code){arch, bytes, size, pc}, pc, ret);
}

static void run(const struct arch *arch, struct path *path, const struct instruction *insn,
		uint32_t id)
{
	const struct instruction_effect *effect = &insn->effect;
	struct frame_value sp = frame_state_value(&path->state, arch->sp),
			   fp = frame_state_value(&path->state, arch->fp);
	if (effect->action == ACTION_LEAVE)
		path->fp_slot = fp;
	else if (effect->action == ACTION_POP && effect->destination == arch->fp)
		path->fp_slot = sp;
	else if (effect->action == ACTION_LOAD && effect->destination == arch->fp)
		path->fp_slot = frame_state_accessed(&path->state, effect);
	else if (effect->action == ACTION_PUSH && effect->source == arch->fp &&
		 frame_value_equal(fp, (struct frame_value){FROM_FRAME_POINTER}))
		path->own_slot = frame_value_plus(sp, -arch->word_size);
	frame_state_run(arch, &path->state, insn->flow, effect, id);
}

static struct way_out at_return(const struct arch *arch, const struct path *path)
{
	struct frame_value sp = frame_state_value(&path->state, arch->sp),
			   fp = frame_state_value(&path->state, arch->fp);
	if (frame_value_equal(sp, (struct frame_value){FROM_FRAME_POINTER, arch->word_size}))
		return (struct way_out){WAY_OUT_BY_FRAME_POINTER};
	// The paths began as if at an entry, with sp one word below the CFA.
	int64_t size = (int64_t)sp.offset + 2 * arch->word_size,
		slot = (int64_t)sp.offset + arch->word_size - path->fp_slot.offset;
	bool is_in_register =
		frame_value_equal(fp, (struct frame_value){FROM_FRAME_POINTER}) ||
		(path->own_slot.base && frame_value_equal(path->fp_slot, path->own_slot));
	bool is_in_slot = path->fp_slot.base == FRAME_CFA && slot > arch->word_size && slot <= size;
	if (sp.base != FRAME_CFA || size < arch->word_size || size > MAX_FRAME_SIZE ||
	    !(is_in_register || is_in_slot))
		return (struct way_out){WAY_OUT_UNKNOWN};
	return (struct way_out){WAY_OUT_BY_STACK_POINTER, (uint32_t)size,
				is_in_register ? 0 : (uint32_t)slot};
}

struct way_out way_out_find(const struct arch *arch, uint64_t pc, memory_reader *read,
			    void *context)
{
	struct way_out found = {WAY_OUT_UNKNOWN};
	if (arch->link != NO_REGISTER)
		return found;
	AUTO(vec) VEC(struct path) paths = {0};
	AUTO(map) struct map seen = {0};
	vec_push(&paths, (struct path){pc, frame_state_at_entry(arch)})->state.registers[arch->fp] =
		(struct frame_value){FROM_FRAME_POINTER};
	for (unsigned returns = 0;
	     paths.count && returns < MAX_RETURNS && seen.count < MAX_INSTRUCTIONS;) {
		struct path path = paths.items[--paths.count];
		struct instruction insn;
		bool is_new;
		map_slot(&seen, path.pc, &is_new);
		if (!is_new || !decode(arch, path.pc, read, context, &insn))
			continue;
		if (insn.flow == FLOW_RETURN) {
			struct way_out way = at_return(arch, &path);
			if (returns++ && memcmp(&way, &found, sizeof(way)) != 0)
				return (struct way_out){WAY_OUT_UNKNOWN};
			found = way;
			continue;
		}
		run(arch, &path, &insn, (uint32_t)seen.count);
		if (instruction_jumps_directly(&insn))
			vec_push(&paths, path)->pc = insn.target;
		if (insn.flow <= FLOW_BRANCH)
			vec_push(&paths, path)->pc += insn.length;
	}
	return found;
}
