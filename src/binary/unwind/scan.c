#include "binary/unwind/scan.h"

#include "arch/frame_state.h"

enum { MAX_NODES = 1 << 18 }; // each takes 500 bytes

struct scan_node {
	uint64_t address, target;
	enum instruction_flow flow;
	uint8_t length;
	struct instruction_effect effect;
	struct frame_state state;
};

struct scan {
	const struct arch *arch;
	const struct code *code;
	bool follows_calls;
	VEC(struct scan_node) nodes;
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

// How many bytes below the CFA a value points, or 0 if that is not known.
static int32_t depth_of(struct frame_value value)
{
	return value.base == FRAME_CFA && value.offset < 0 && value.offset > INT32_MIN
		       ? -value.offset
		       : 0;
}

static void reach(struct scan *scan, uint64_t address, const struct frame_state *state)
{
	if (address - scan->code->address >= scan->code->size)
		return;
	union map_value *index = map_find(&scan->node_at, address);
	if (index) {
		if (index->number >= scan->settled &&
		    frame_state_meet(scan->arch, &scan->nodes.items[index->number].state, state))
			vec_push(&scan->pending, index->number);
		return;
	}
	struct instruction insn;
	if (scan->nodes.count == MAX_NODES || !instruction_decode(scan->code, address, &insn)) {
		scan->is_undecodable = true;
		return;
	}
	map_slot(&scan->node_at, address, NULL)->number = scan->nodes.count;
	vec_push(&scan->pending, scan->nodes.count);
	vec_push(&scan->nodes, (struct scan_node){.address = address,
						  .target = insn.target,
						  .flow = insn.flow,
						  .length = insn.length,
						  .effect = insn.effect,
						  .state = *state});
}

static void follow(struct scan *scan, uint64_t address, struct frame_state first)
{
	const struct arch *arch = scan->arch;
	const struct frame_state at_entry = frame_state_at_entry(arch);
	reach(scan, address, &first);
	while (scan->pending.count) {
		size_t index = scan->pending.items[--scan->pending.count];
		struct scan_node node = scan->nodes.items[index];
		frame_state_run(arch, &node.state, node.flow, &node.effect, (uint32_t)index);
		// Once the return address has been popped, what is pushed next need not be it.
		struct frame_value *sp = &node.state.registers[arch->sp];
		if (sp->base == FRAME_CFA && sp->offset > -arch->entry_cfa_offset)
			*sp = (struct frame_value){0};
		if (node.flow == FLOW_BRANCH || node.flow == FLOW_JUMP)
			reach(scan, node.target, &node.state);
		if (node.flow == FLOW_CALL && scan->follows_calls)
			reach(scan, node.target, &at_entry);
		if (node.flow <= FLOW_BRANCH)
			reach(scan, node.address + node.length, &node.state);
	}
}

// A callee may pop its arguments, and code may push an address to return to.
static void check_returns(struct scan *scan)
{
	vec_for_each(node, &scan->nodes) {
		int32_t depth = depth_of(node->state.registers[scan->arch->sp]);
		if (node->flow == FLOW_RETURN && depth && depth != scan->arch->entry_cfa_offset)
			scan->sp_is_doubted = true;
	}
}

// Code that no direct path reaches is the cases of a switch, which are in the state of its jump,
// or else landing pads, which are in the state of the calls.
static bool state_of_hidden_code(const struct scan *scan, enum instruction_flow from,
				 struct frame_state *ret)
{
	const struct arch *arch = scan->arch;
	*ret = (struct frame_state){0};
	vec_for_each(node, &scan->nodes)
		if (node->flow == from && !(node->state.marks & FRAME_TAKEN_DOWN))
			frame_state_meet(arch, ret, &node->state);
	// A case can be entered again after another has run, which leaves only the frame as it was.
	for (unsigned number = 0; number < arch->pc; number++) {
		bool is_kept = number == arch->sp ? from != FLOW_CALL
			       : number == arch->fp && ret->marks & FRAME_HAS_POINTER
				       ? true
				       : arch_is_callee_saved(arch, number) &&
						 frame_state_is_unchanged(ret, number) &&
						 !(ret->saved & REGISTER_BIT(number));
		if (!is_kept)
			ret->registers[number] = (struct frame_value){0};
	}
	return ret->is_reached;
}

static void follow_hidden_code(struct scan *scan)
{
	struct frame_state state;
	if (!state_of_hidden_code(scan, FLOW_INDIRECT_JUMP, &state) &&
	    !state_of_hidden_code(scan, FLOW_CALL, &state))
		return;
	scan->settled = scan->nodes.count;
	for (struct code rest = *scan->code; rest.size && !scan->is_undecodable;) {
		union map_value *index = map_find(&scan->node_at, rest.address);
		size_t skip = index ? scan->nodes.items[index->number].length
				    : scan->arch->padding_length(&rest);
		if (!skip)
			follow(scan, rest.address, state);
		rest = code_between(&rest, rest.address + skip, UINT64_MAX);
	}
}

static int32_t believed_sp_depth(const struct scan *scan, const struct scan_node *node)
{
	const struct arch *arch = scan->arch;
	int32_t depth = depth_of(node->state.registers[arch->sp]);
	if (!scan->sp_is_doubted)
		return node->flow == FLOW_RETURN ? arch->entry_cfa_offset : depth;
	// This is believed only if the stack is still as it was at the entry, and a return confirms
	// it.
	for (unsigned number = 0; node->flow != FLOW_RETURN && number < arch->pc; number++)
		if (number != arch->sp && !frame_state_is_unchanged(&node->state, number))
			return 0;
	return depth == arch->entry_cfa_offset && (node->flow == FLOW_RETURN ||
						   !(node->state.marks & FRAME_TAKEN_DOWN))
		       ? depth
		       : 0;
}

static uint32_t rule_of(const struct scan *scan, const struct scan_node *node,
			struct rule_set *rules)
{
	const struct arch *arch = scan->arch;
	const struct frame_state *state = &node->state;
	bool returns = node->flow == FLOW_RETURN; // so all is as the caller left it
	if (state->marks & FRAME_OUTERMOST && !returns)
		return rule_set_add_kind(rules, RULE_OUTERMOST);
	int32_t sp_depth = believed_sp_depth(scan, node);
	int32_t fp_depth = state->marks & FRAME_HAS_POINTER && !returns
				   ? depth_of(state->registers[arch->fp])
				   : 0;
	if (!fp_depth && !sp_depth)
		return rule_set_add_kind(rules, RULE_NO_WAY_OUT);

	struct cfi_row row = fp_depth ? cfi_row_of_call(arch, arch->fp, fp_depth)
				      : cfi_row_of_call(arch, arch->sp, sp_depth);
	for (unsigned i = 0; !returns && i < arch->callee_saved.count; i++) {
		unsigned number = arch->callee_saved.numbers[i];
		if (frame_state_is_unchanged(state, number))
			continue;
		int32_t depth =
			state->saved & REGISTER_BIT(number) ? depth_of(state->saved_at[i]) : 0;
		bool is_saved = depth && (fp_depth || depth <= sp_depth);
		row.registers[number] = (struct cfi_rule){
			.offset = -depth, .how = is_saved ? CFI_AT_CFA : CFI_UNDEFINED};
	}
	return rule_set_add_row(rules, &row, RULE_FROM_PROLOGUE);
}

// Claims each instruction that was reached, and, for `rest`, what lies between them.
static void claim_nodes(const struct scan *scan, struct table_builder *builder, uint32_t rest)
{
	uint64_t end = scan->code->address + scan->code->size;
	for (uint64_t address = scan->code->address; address < end;) {
		union map_value *index = map_find(&scan->node_at, address);
		const struct scan_node *node = index ? &scan->nodes.items[index->number] : NULL;
		size_t length = node ? node->length : 1;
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
	follow(&scan, function->address, frame_state_at_entry(scan.arch));
	follow_hidden_code(&scan);
	check_returns(&scan);
	claim_nodes(&scan, builder, rule_set_add_kind(&builder->rules, RULE_NO_WAY_OUT));
}

void scan_reachable(struct table_builder *builder, const struct code *gap, const uint64_t *entries,
		    size_t entry_count)
{
	AUTO(scan) struct scan scan = {gap->arch, gap, .follows_calls = true};
	for (size_t i = 0; i < entry_count; i++)
		follow(&scan, entries[i], frame_state_at_entry(scan.arch));
	check_returns(&scan);
	if (scan.nodes.count && !scan.sp_is_doubted && !scan.is_undecodable)
		claim_nodes(&scan, builder, 0);
}
