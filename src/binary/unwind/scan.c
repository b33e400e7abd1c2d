#include "binary/unwind/scan.h"

#include "arch/stack_effect.h"

enum { DEPTH_UNKNOWN = 0, MAX_DEPTH = 1 << 30 };

// What holds before an instruction. A depth is a distance below the CFA, in bytes.
struct frame_state {
	int32_t sp_depth, fp_depth;
	int32_t saved_at[MAX_CALLEE_SAVED];
	uint32_t changed; // REGISTER_BIT of each that may differ from the caller's
	uint16_t marks;	  // those that hold on every path to here
	uint16_t reserved;
};

enum {
	MARK_UNWOUND = 1 << 0,	   // the frame has been taken down, so a jump is a tail call
	MARK_SYSTEM_CALL = 1 << 1, // which may have started a thread
	MARK_OUTERMOST = 1 << 2,
};

struct node {
	uint64_t address;
	struct stack_effect effect;
	struct frame_state state;
};

struct scan {
	const struct arch *arch;
	const struct code *code;
	bool follows_calls;
	VEC(struct node) nodes;
	struct map node_at;
	VEC(size_t) pending;
	size_t settled; // the nodes before this one are final
	bool sp_is_doubted, is_undecodable;
};

static void scan_drop(struct scan *scan)
{
	vec_drop(&scan->nodes);
	map_drop(&scan->node_at);
	vec_drop(&scan->pending);
}

static struct frame_state entry_state(const struct arch *arch)
{
	return (struct frame_state){.sp_depth = arch->entry_cfa_offset};
}

static int32_t agreed(int32_t a, int32_t b)
{
	return a == b ? a : DEPTH_UNKNOWN;
}

static struct frame_state meet(struct frame_state a, const struct frame_state *b)
{
	a.sp_depth = agreed(a.sp_depth, b->sp_depth);
	a.fp_depth = agreed(a.fp_depth, b->fp_depth);
	for (unsigned i = 0; i < MAX_CALLEE_SAVED; i++)
		a.saved_at[i] = agreed(a.saved_at[i], b->saved_at[i]);
	a.changed |= b->changed;
	a.marks &= b->marks;
	return a;
}

// The depth of the address `base` + offset.
static int32_t depth_of(const struct arch *arch, const struct frame_state *state, unsigned base,
			int64_t offset)
{
	int32_t depth = base == arch->sp   ? state->sp_depth
			: base == arch->fp ? state->fp_depth
					   : DEPTH_UNKNOWN;
	if (depth == DEPTH_UNKNOWN || offset >= depth || offset < -MAX_DEPTH ||
	    depth - offset > MAX_DEPTH)
		return DEPTH_UNKNOWN;
	return (int32_t)(depth - offset);
}

static void store(const struct arch *arch, struct frame_state *state, unsigned number,
		  int32_t depth)
{
	for (unsigned i = 0; depth && i < arch->callee_saved_count; i++) {
		if (state->saved_at[i] == depth)
			state->saved_at[i] = DEPTH_UNKNOWN;
		if (arch->callee_saved[i] == number && !state->saved_at[i] &&
		    !(state->changed & REGISTER_BIT(number)))
			state->saved_at[i] = depth;
	}
}

static void load(const struct arch *arch, struct frame_state *state, unsigned number, int32_t depth)
{
	for (unsigned i = 0; depth && i < arch->callee_saved_count; i++)
		if (arch->callee_saved[i] == number && state->saved_at[i] == depth) {
			state->changed &= ~REGISTER_BIT(number);
			state->saved_at[i] = DEPTH_UNKNOWN;
		}
}

// Only the first setting of the frame pointer counts, and only once the caller's is safe.
static bool may_set_fp(const struct arch *arch, const struct frame_state *state)
{
	const uint8_t *fp = memchr(arch->callee_saved, arch->fp, arch->callee_saved_count);
	return fp && state->saved_at[fp - arch->callee_saved] &&
	       !(state->changed & REGISTER_BIT(arch->fp));
}

static void apply_action(const struct arch *arch, const struct stack_effect *effect,
			 const struct frame_state *before, struct frame_state *after)
{
	int32_t depth = depth_of(arch, before, effect->base, effect->offset);
	switch (effect->action) {
	case ACTION_PUSH:
	case ACTION_PUSH_MEMORY:
		after->sp_depth = depth_of(arch, before, arch->sp, -arch->word_size);
		store(arch, after, effect->value, after->sp_depth);
		break;
	case ACTION_POP:
		if (effect->value != arch->sp)
			after->sp_depth = depth_of(arch, before, arch->sp, arch->word_size);
		load(arch, after, effect->value, before->sp_depth);
		break;
	case ACTION_LEAVE:
		after->sp_depth = depth_of(arch, before, arch->fp, arch->word_size);
		load(arch, after, arch->fp, before->fp_depth);
		break;
	case ACTION_ADD:
		if (effect->value == arch->sp)
			after->sp_depth = depth;
		else if (effect->value == arch->fp && may_set_fp(arch, before))
			after->fp_depth = depth;
		break;
	case ACTION_STORE:
		store(arch, after, effect->value, depth);
		break;
	case ACTION_LOAD:
		load(arch, after, effect->value, depth);
		break;
	case ACTION_CLEAR: // the ABI's mark of a new thread's first frame
		if (effect->value == arch->fp && before->marks & MARK_SYSTEM_CALL &&
		    (arch == &arch_i386 || !may_set_fp(arch, before)))
			after->marks |= MARK_OUTERMOST;
		break;
	default:
		break;
	}
}

static struct frame_state state_after(const struct arch *arch, const struct node *node)
{
	const struct stack_effect *effect = &node->effect;
	struct frame_state state = node->state;
	state.changed |= effect->written;
	if (effect->written & REGISTER_BIT(arch->sp))
		state.sp_depth = DEPTH_UNKNOWN;
	if (effect->written & REGISTER_BIT(arch->fp))
		state.fp_depth = DEPTH_UNKNOWN;
	apply_action(arch, effect, &node->state, &state);
	if (effect->flow == FLOW_SYSTEM_CALL)
		state.marks |= MARK_SYSTEM_CALL;
	if (state.sp_depth == arch->entry_cfa_offset && node->state.sp_depth != state.sp_depth)
		state.marks |= MARK_UNWOUND;
	return state;
}

static void reach(struct scan *scan, uint64_t address, const struct frame_state *state)
{
	if (address - scan->code->address >= scan->code->size)
		return;
	union map_value *index = map_find(&scan->node_at, address);
	if (index) {
		struct frame_state *known = &scan->nodes.items[index->number].state;
		struct frame_state met = meet(*known, state);
		if (index->number >= scan->settled && memcmp(&met, known, sizeof(met)) != 0) {
			*known = met;
			vec_push(&scan->pending, index->number);
		}
		return;
	}
	struct node node = {.address = address, .state = *state};
	if (!stack_effect_decode(scan->code, address, &node.effect)) {
		scan->is_undecodable = true;
		return;
	}
	map_slot(&scan->node_at, address, NULL)->number = scan->nodes.count;
	vec_push(&scan->pending, scan->nodes.count);
	vec_push(&scan->nodes, node);
}

static void follow(struct scan *scan, uint64_t address, struct frame_state first)
{
	const struct frame_state at_entry = entry_state(scan->arch);
	reach(scan, address, &first);
	while (scan->pending.count) {
		struct node node = scan->nodes.items[scan->pending.items[--scan->pending.count]];
		struct frame_state state = state_after(scan->arch, &node);
		enum effect_flow flow = node.effect.flow;
		if (flow == FLOW_BRANCH || flow == FLOW_JUMP)
			reach(scan, node.effect.target, &state);
		if (flow == FLOW_CALL && scan->follows_calls)
			reach(scan, node.effect.target, &at_entry);
		if (flow <= FLOW_BRANCH)
			reach(scan, node.address + node.effect.length, &state);
	}
}

// A callee may pop its arguments, and code may push an address to return to.
static void check_returns(struct scan *scan)
{
	vec_for_each(node, &scan->nodes)
		if (node->effect.flow == FLOW_RETURN && node->state.sp_depth != DEPTH_UNKNOWN &&
		    node->state.sp_depth != scan->arch->entry_cfa_offset)
			scan->sp_is_doubted = true;
}

// Code that no direct path reaches is the cases of a switch, which are in the state of its jump,
// or else landing pads, which are in the state of the calls.
static bool state_of_hidden_code(const struct scan *scan, enum effect_flow from,
				 struct frame_state *ret)
{
	bool found = false;
	vec_for_each(node, &scan->nodes) {
		if (node->effect.flow != from || node->state.marks & MARK_UNWOUND)
			continue;
		*ret = found ? meet(*ret, &node->state) : node->state;
		found = true;
	}
	if (found && from == FLOW_CALL)
		ret->sp_depth = DEPTH_UNKNOWN;
	return found;
}

static void follow_hidden_code(struct scan *scan)
{
	struct frame_state state;
	if (!state_of_hidden_code(scan, FLOW_INDIRECT_JUMP, &state) &&
	    !state_of_hidden_code(scan, FLOW_CALL, &state))
		return;
	// A case can be entered again after another has run.
	for (unsigned i = 0; i < scan->arch->callee_saved_count; i++)
		if (state.saved_at[i])
			state.changed |= REGISTER_BIT(scan->arch->callee_saved[i]);
	scan->settled = scan->nodes.count;
	for (struct code rest = *scan->code; rest.size && !scan->is_undecodable;) {
		union map_value *index = map_find(&scan->node_at, rest.address);
		size_t skip = index ? scan->nodes.items[index->number].effect.length
				    : padding_length(&rest);
		if (!skip)
			follow(scan, rest.address, state);
		rest = code_between(&rest, rest.address + skip, UINT64_MAX);
	}
}

static uint32_t rule_of(const struct scan *scan, const struct node *node, struct rule_set *rules)
{
	const struct arch *arch = scan->arch;
	struct frame_state state = node->state;
	if (node->effect.flow == FLOW_RETURN)
		state = entry_state(arch);
	if (scan->sp_is_doubted && (state.sp_depth != arch->entry_cfa_offset || state.changed))
		state.sp_depth = DEPTH_UNKNOWN;
	if (scan->sp_is_doubted && node->effect.flow == FLOW_RETURN)
		state.sp_depth = agreed(state.sp_depth, node->state.sp_depth);
	if (state.marks & MARK_OUTERMOST)
		return rule_set_add_kind(rules, RULE_OUTERMOST);
	if (!state.fp_depth && !state.sp_depth)
		return rule_set_add_kind(rules, RULE_NO_WAY_OUT);
	struct cfi_row row = state.fp_depth ? cfi_row_of_call(arch, arch->fp, state.fp_depth)
					    : cfi_row_of_call(arch, arch->sp, state.sp_depth);
	for (unsigned i = 0; i < arch->callee_saved_count; i++) {
		unsigned number = arch->callee_saved[i];
		if (!(state.changed & REGISTER_BIT(number)))
			continue;
		bool is_saved = state.saved_at[i] && (!state.sp_depth || state.fp_depth ||
						      state.saved_at[i] <= state.sp_depth);
		row.registers[number] = (struct cfi_rule){
			-state.saved_at[i], .how = is_saved ? CFI_AT_CFA : CFI_UNDEFINED};
	}
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE);
}

// Claims each instruction that was reached, and, for `rest`, what lies between them.
static void claim_nodes(const struct scan *scan, struct table_builder *builder, uint32_t rest)
{
	uint64_t end = scan->code->address + scan->code->size;
	for (uint64_t address = scan->code->address; address < end;) {
		union map_value *index = map_find(&scan->node_at, address);
		const struct node *node = index ? &scan->nodes.items[index->number] : NULL;
		size_t length = node ? node->effect.length : 1;
		if (node || rest) {
			table_builder_claim(builder, address, length,
					    node ? rule_of(scan, node, &builder->rules) : rest);
		}
		address += length;
	}
}

void scan_function(struct table_builder *builder, const struct code *function)
{
	AUTO(scan) struct scan scan = {function->arch, function};
	follow(&scan, function->address, entry_state(scan.arch));
	follow_hidden_code(&scan);
	check_returns(&scan);
	claim_nodes(&scan, builder, rule_set_add_kind(&builder->rules, RULE_NO_WAY_OUT));
}

void scan_reachable(struct table_builder *builder, const struct code *gap, const uint64_t *entries,
		    size_t entry_count)
{
	AUTO(scan) struct scan scan = {gap->arch, gap, .follows_calls = true};
	for (size_t i = 0; i < entry_count; i++)
		follow(&scan, entries[i], entry_state(scan.arch));
	check_returns(&scan);
	if (scan.nodes.count && !scan.sp_is_doubted && !scan.is_undecodable)
		claim_nodes(&scan, builder, 0);
}
