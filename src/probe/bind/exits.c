#include "probe/bind/exits.h"

#include "base/util.h"

enum { MAX_FOLLOWED = 16 };

// A function, or a part that the compiler moved out of one.
struct region {
	struct instruction_list code;
	bool is_borrowed;
};

struct explorer {
	struct probe_binary *binary;
	struct function_exits *out;
	VEC(struct region) regions; // as out->explored
};

void function_exits_drop(struct function_exits *exits)
{
	vec_drop(&exits->list);
	vec_drop(&exits->explored);
}

static void explorer_drop(struct explorer *e)
{
	vec_for_each(region, &e->regions)
		vec_drop(&region->code);
	vec_drop(&e->regions);
}

static const struct region *region_around(const struct explorer *e, uint64_t address)
{
	vec_for_each(region, &e->regions)
		if (instruction_around(&region->code, address))
			return region;
	return NULL;
}

static struct error *add_region(struct explorer *e, uint64_t address, bool is_borrowed)
{
	const struct instruction_list *code = NULL;
	TRY(probe_binary_instructions(e->binary, address, &code));
	const struct instruction *first = instruction_around(code, address);
	if (first->address != address || (is_borrowed && code->items[0].hazard))
		return error_create(ERROR_UNSUPPORTED, "%#lx cannot be probed", address);
	struct region *region = vec_push(&e->regions, (struct region){.is_borrowed = is_borrowed});
	vec_append(&region->code, code->items, code->count);
	vec_push(&e->out->explored,
		 (struct code_range){code->items[0].address,
				     vec_last(code)->address + vec_last(code)->length});
	return NULL;
}

static struct error *add_exit(struct explorer *e, struct function_exit added)
{
	vec_for_each(exit, &e->out->list)
		if (exit->address == added.address && exit->kind == added.kind)
			return NULL;
	TRY(probe_binary_check_address(e->binary, added.address, true));
	vec_push(&e->out->list, added);
	return NULL;
}

// A jump from there is no tail call.
static bool has_frame(const struct explorer *e, uint64_t address)
{
	const struct arch *arch = object_arch(e->binary->object);
	struct cfa_rule base;
	return probe_binary_cfa_rule(e->binary, address, &base) &&
	       (base.number != arch->sp || base.offset != arch->entry_cfa_offset);
}

static bool is_cold_part(const struct explorer *e, uint64_t address)
{
	struct symbol symbol;
	return object_symbol_at(e->binary->object, address, &symbol) &&
	       symbol_is_cold_part(symbol.name);
}

// A PLT stub and a retpoline only pass a call on, to code that is not known.
static bool is_worth_following(const struct explorer *e, uint64_t address)
{
	struct symbol symbol;
	return e->regions.count < MAX_FOLLOWED &&
	       !(object_symbol_at(e->binary->object, address, &symbol) &&
		 (symbol.kind == SYMBOL_PLT || starts_with(symbol.name, "__x86_indirect_thunk") ||
		  starts_with(symbol.name, "__llvm_retpoline")));
}

static struct error *follow_jump(struct explorer *e, const struct instruction *jump,
				 bool is_borrowed)
{
	uint64_t target = jump->target;
	if (!region_around(e, target) && (is_cold_part(e, target) || has_frame(e, jump->address)))
		return add_region(e, target, is_borrowed);
	if (!region_around(e, target) && is_worth_following(e, target))
		error_destroy(add_region(e, target, true));

	const struct region *there = region_around(e, target);
	struct function_exit exit = {jump->address, EXIT_HAND_OVER, is_borrowed};
	if (!there && jump->flow == FLOW_JUMP) {
		exit.kind = EXIT_LEAVE;
		return add_exit(e, exit);
	}
	if (!there) { // whether the branch is taken shows at its target
		TRY(add_exit(e, exit));
		TRY(add_exit(e, (struct function_exit){target, EXIT_ARRIVE, true}));
		return add_exit(e, (struct function_exit){target, EXIT_LEAVE, true});
	}
	if (!there->is_borrowed)
		return NULL;
	if (there->code.items[0].address != target || is_cold_part(e, target)) {
		exit.kind = EXIT_JUMP_INSIDE;
		return is_borrowed ? NULL : add_exit(e, exit);
	}
	TRY(add_exit(e, exit));
	return add_exit(e, (struct function_exit){target, EXIT_ARRIVE, true});
}

static struct error *explore(struct explorer *e, const struct instruction *insn, bool is_borrowed)
{
	struct function_exit exit = {insn->address, EXIT_RETURN, is_borrowed, insn->jumps_through};
	switch (insn->flow) {
	case FLOW_RETURN:
		return add_exit(e, exit);
	case FLOW_JUMP:
	case FLOW_BRANCH:
		return follow_jump(e, insn, is_borrowed);
	case FLOW_INDIRECT_JUMP:
		exit.kind = EXIT_MAYBE_LEAVE;
		return insn->is_switch || has_frame(e, insn->address) ? NULL : add_exit(e, exit);
	default:
		return NULL;
	}
}

// No direct jump or call reaches this code, so only a switch table or an exception can.
static struct error *add_cold_part(struct explorer *e, uint64_t entry)
{
	struct symbol function;
	if (!object_symbol_at(e->binary->object, entry, &function))
		return NULL;
	AUTO(heap) char *name = xasprintf("%s.cold", function.name);
	AUTO(vec) struct symbol_list parts = {0};
	object_find_symbols(e->binary->object, name, &parts);
	vec_for_each(part, &parts)
		if (parts.count == 1 || streq(part->file, function.file))
			return add_region(e, part->address, false);
	return NULL;
}

struct error *function_exits_find(struct probe_binary *binary, uint64_t entry,
				  struct function_exits *out)
{
	AUTO(explorer) struct explorer e = {binary, out};
	TRY(add_region(&e, entry, false));
	TRY(add_cold_part(&e, entry));
	for (size_t i = 0; i < e.regions.count; i++) {
		struct region region = e.regions.items[i]; // exploring adds more
		vec_for_each(insn, &region.code)
			TRY(explore(&e, insn, region.is_borrowed));
	}
	return NULL;
}
