#include "binary/unwind/go.h"

#include "binary/symbols/go_table.h"
#include "binary/symbols/symbols.h"

// Go's CFI gives these a caller, but they are the first frames of their stacks.
static const char *const go_roots[] = {
	"runtime.goexit", "runtime.mstart", "runtime.rt0_go", "runtime.mcall", "runtime.morestack",
};

// It does not tell that these switch stacks or return from a signal. Their instructions do.
static const char *const go_misdescribed[] = {
	"runtime.systemstack",
	"runtime.asmcgocall",
	"runtime.cgocallback",
	"runtime.nanotime1",
	"runtime.walltime",
	"runtime.walltime1",
	"runtime.clone",
	"runtime.sigreturn",
	"runtime.gogo",
	"gogo",
	"runtime.sigreturn__sigaction",
};

// With a link register, assembly may keep its return address elsewhere than Go's tables say.
// Without one, time.now is in assembly.
static const char *const go_misdescribed_with_link[] = {"crosscall2", "runtime.callCgoMmap", NULL};
static const char *const go_misdescribed_without[] = {"time.now", NULL};

static const char *const *also_misdescribed(const struct table_builder *builder)
{
	return builder->rules.arch->link == NO_REGISTER ? go_misdescribed_without
							: go_misdescribed_with_link;
}

// Functions in assembly have a suffix since Go 1.17.
static void find_go_function(struct object *object, const char *name, struct symbol_list *out)
{
	AUTO(heap) char *in_assembly = xasprintf("%s.abi0", name);
	object_find_symbols(object, name, out);
	object_find_symbols(object, in_assembly, out);
}

static void correct_special_functions(struct table_builder *builder, struct object *object)
{
	AUTO(vec) struct symbol_list roots = {0};
	AUTO(vec) struct symbol_list others = {0};
	for (size_t i = 0; i < ARRAY_SIZE(go_roots); i++)
		find_go_function(object, go_roots[i], &roots);
	builder->is_go = roots.count > 0;
	for (size_t i = 0; builder->is_go && i < ARRAY_SIZE(go_misdescribed); i++)
		find_go_function(object, go_misdescribed[i], &others);
	for (const char *const *name = also_misdescribed(builder); builder->is_go && *name; name++)
		find_go_function(object, *name, &others);
	vec_for_each(other, &others)
		table_builder_release(builder, other->address);
	vec_for_each(root, &roots) {
		table_builder_release(builder, root->address);
		table_builder_claim(builder, root->address, root->size,
				    rule_set_add_kind(&builder->rules, RULE_OUTERMOST));
	}
}

static bool is_special(const struct table_builder *builder, const char *name)
{
	for (const char *const *other = also_misdescribed(builder); *other; other++)
		if (streq(name, *other))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(go_roots); i++)
		if (streq(name, go_roots[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(go_misdescribed); i++)
		if (streq(name, go_misdescribed[i]))
			return true;
	return false;
}

struct cfi_row with_go_registers(const struct arch *arch, struct cfi_row row)
{
	for (unsigned i = 0; i < arch->callee_saved.count; i++)
		row.registers[arch->callee_saved.numbers[i]].how = CFI_UNDEFINED;
	if (arch->link != NO_REGISTER)
		row.registers[arch->go->goroutine].how = CFI_SAME_VALUE;
	if (arch->go)
		row.registers[arch->fp] = (struct cfi_rule){
			arch->link == NO_REGISTER ? -16 : -row.cfa.offset - 8,
			.how = row.cfa.offset >= 16 ? CFI_AT_CFA : CFI_SAME_VALUE};
	return row;
}

static void claim_function(struct table_builder *builder, struct go_function *function)
{
	const struct arch *arch = builder->rules.arch;
	for (struct go_span span = {0}; go_function_next_span(function, &span);) {
		struct cfi_row row = with_go_registers(
			arch, cfi_row_of_call(arch, arch->sp,
					      (int64_t)span.depth + arch->entry_cfa_offset));
		if (arch->link != NO_REGISTER && span.depth > 0) // it is at the bottom of a frame
			row.registers[arch->link] =
				(struct cfi_rule){-span.depth, .how = CFI_AT_CFA};
		table_builder_claim(
			builder, span.address, span.size,
			span.depth < 0 ? rule_set_add_kind(&builder->rules, RULE_UNSUPPORTED)
				       : rule_set_add_row(&builder->rules, &row, RULE_DEBUG_FRAME));
	}
}

static void claim_from_runtimes_table(struct table_builder *builder, struct object *object)
{
	struct go_table table;
	if (!go_table_open(object, &table))
		return;
	AUTO(vec) struct code_list gaps = {0};
	table_builder_gaps(builder, &gaps);
	for (struct go_function function; go_table_next(&table, &function);)
		if (code_list_at(&gaps, function.address) && !is_special(builder, function.name))
			claim_function(builder, &function);
}

void go_claim_code(struct table_builder *builder, struct object *object)
{
	claim_from_runtimes_table(builder, object);
	correct_special_functions(builder, object);
}
