// Globals and thread-locals, in the file being bound and in the others of its process.
#include "lang/check/base_types.h"
#include "lang/check/binder.h"

#include <fnmatch.h>

static const struct term *run_time_address(struct binder *b, const struct bound_module *module,
					   uint64_t address)
{
	if (module != b->modules.items)
		return term_offset(b,
				   TERM(b, TERM_BIAS, integer_type(8, false),
					.text = object_id(module->object)),
				   address);
	bool moves = b->site.in_kernel || !module->object ||
		     object_layout(module->object)->is_relocatable;
	return moves ? term_offset(b, term_input(b, FETCH_INPUT, FETCH_INPUT_BIAS), address)
		     : term_constant(b, integer_type(8, false), address);
}

static const struct term *read_slot(struct binder *b, const struct bound_module *module,
				    uint64_t address)
{
	return term_memory(b, binder_base_type(b, "intptr_t"),
			   run_time_address(b, module, address));
}

static const struct term *from_thread_pointer(struct binder *b, const struct term *offset)
{
	const struct term *pointer = term_input(b, FETCH_INPUT, FETCH_INPUT_THREAD_POINTER);
	return term_arithmetic(b, FETCH_ADD, pointer->type, pointer, offset);
}

// The offset in the library's own TLS block that a slot leads to.
static bool slot_target(struct object *object, const struct object_relocation *slot, uint64_t *ret)
{
	struct symbol symbol = {0};
	if (slot->symbol[0] && !object_find_symbol(object, slot->symbol, &symbol))
		return false;
	*ret = symbol.address + slot->addend;
	// A 32-bit addend is not in the relocation.
	return slot->symbol[0] || object_arch(object)->word_size == 8 ||
	       arch_got_slot(object_arch(object), slot->type) == GOT_TLS_MODULE;
}

// Any slot that leads into the library's block tells where the block is. The cheapest one is used.
static const struct term *library_tls(struct binder *b, const struct bound_module *module,
				      uint64_t offset, struct span span)
{
	struct object_relocation best = {0}, slot;
	enum got_slot best_kind = GOT_OTHER;
	uint64_t best_target = 0, target;
	for (size_t position = 0; object_next_relocation(module->object, &position, &slot);) {
		enum got_slot kind = arch_got_slot(b->site.arch, slot.type);
		if (kind < GOT_TLS_OFFSET || !slot_target(module->object, &slot, &target))
			continue;
		if (!best_kind || kind < best_kind || (kind == best_kind && target == offset)) {
			best = slot;
			best_kind = kind;
			best_target = target;
		}
	}
	const struct term *value = read_slot(b, module, best.address);
	switch (best_kind) {
	case GOT_TLS_OFFSET:
		return term_offset(b, from_thread_pointer(b, value), offset - best_target);
	case GOT_TLS_DESCRIPTOR:
		value = call_prelude(b, "descriptor_tls", run_time_address(b, module, best.address),
				     span);
		return term_offset(b, value, offset - best_target);
	case GOT_TLS_MODULE:
		return term_offset(b, call_prelude(b, "module_tls", value, span), offset);
	default:
		return binder_fail(b, span,
				   "%s never uses its thread-locals, so they cannot be found",
				   object_name(module->object));
	}
}

static const struct term *tls_address(struct binder *b, const struct bound_module *module,
				      uint64_t offset, struct span span)
{
	if (!module->object || b->site.in_kernel)
		return binder_fail(b, span, "thread-locals can be read only in user code");
	if (!object_linkage(module->object)->is_program)
		return library_tls(b, module, offset, span);
	// The program's block is next to the thread pointer, and keeps its alignment.
	const struct object_segment *tls = &object_layout(module->object)->tls;
	uint64_t gap = b->site.arch->tls_gap, low_bits = MAX(tls->alignment, 1) - 1;
	if (gap)
		return from_thread_pointer(
			b, term_word(b, offset + gap + ((tls->address - gap) & low_bits)));
	uint64_t padding = -(tls->address + tls->memory_size) & low_bits;
	return from_thread_pointer(b, term_word(b, offset - tls->memory_size - padding));
}

static bool find_slot(struct object *object, const char *name, enum got_slot kind, uint64_t *ret)
{
	vec_for_each(slot, object_named_relocations(object)) {
		if (arch_got_slot(object_arch(object), slot->type) == kind &&
		    streq(slot->symbol, name)) {
			*ret = slot->address;
			return true;
		}
	}
	return false;
}

const struct term *global_address(struct binder *b, const struct bound_module *module,
				  const struct symbol *symbol, struct span span)
{
	if (symbol->kind == SYMBOL_THREAD_LOCAL)
		return tls_address(b, module, symbol->address, span);
	// A copy relocation may have moved a library's variable into the program. The GOT knows.
	uint64_t slot;
	if (symbol->is_exported && symbol->kind == SYMBOL_DATA && !b->site.in_kernel &&
	    !object_linkage(module->object)->is_program &&
	    find_slot(module->object, symbol->name, GOT_ADDRESS, &slot))
		return term_retyped(b, read_slot(b, module, slot), integer_type(8, false));
	return run_time_address(b, module, symbol->address);
}

const struct term *pointer_into_file(struct binder *b, uint64_t address, struct span span)
{
	const struct type *type = binder_pointer_to(b, binder_base_type(b, "uint8_t"));
	struct symbol unnamed = {.name = "", .address = address};
	return address ? term_retyped(b, global_address(b, b->modules.items, &unnamed, span), type)
		       : term_constant(b, type, 0);
}

struct wanted {
	const char *name;
	const char *file;	 // or NULL
	const struct type *type; // if the recipe declares it
	struct span span;
};

static bool find_symbol(struct binder *b, const struct bound_module *module,
			const struct wanted *wanted, struct symbol *ret)
{
	AUTO(vec) struct symbol_list symbols = {0};
	if (module->object)
		object_find_symbols(module->object, wanted->name, &symbols);
	const struct symbol *found = NULL;
	vec_for_each(symbol, &symbols) {
		if (wanted->file && symbol->file[0] &&
		    !streq(path_basename(symbol->file), path_basename(wanted->file)))
			continue;
		if (found && found->is_local && symbol->address != found->address)
			binder_fail(b, wanted->span,
				    "more than one file has a '%s'; choose as in @var(\"%s@%s\")",
				    wanted->name, wanted->name,
				    symbol->file[0] ? symbol->file : "file.c");
		if (!found || (wanted->file && symbol->file[0] && !found->file[0]))
			found = symbol;
	}
	if (found)
		*ret = *found;
	return found;
}

static const struct variable *find_variable(struct binder *b, struct bound_module *module,
					    const struct wanted *wanted)
{
	struct debuginfo *info = module_info(module);
	const struct function *context = module == b->modules.items ? binder_function(b) : NULL;
	return info ? debuginfo_find_global(info, wanted->name, wanted->file, context) : NULL;
}

// A program's copy of a library's variable has its type in the library.
static const struct type *type_elsewhere(struct binder *b, const struct wanted *wanted)
{
	for (size_t i = 1; i < b->modules.count && !b->is_builtin; i++) {
		struct bound_module *module = &b->modules.items[i];
		const struct variable *variable = object_defines(module->object, wanted->name)
							  ? find_variable(b, module, wanted)
							  : NULL;
		if (variable)
			return variable->type;
	}
	return NULL;
}

static const struct term *global_at(struct binder *b, const struct bound_module *module,
				    const struct symbol *symbol, const struct wanted *wanted,
				    const struct type *type)
{
	static const struct type function = {TYPE_FUNCTION, .target = &type_void};
	if (!type && symbol->kind == SYMBOL_FUNCTION)
		type = &function;
	type = type ?: type_elsewhere(b, wanted) ?: &type_unknown;
	binder_explain(b, wanted->name, "%s, %s %#jx in %s",
		       type == &type_unknown ? "a symbol" : binder_spell(b, type),
		       symbol->kind == SYMBOL_THREAD_LOCAL ? "thread-local at offset" : "at",
		       (uintmax_t)symbol->address,
		       module->object ? object_name(module->object) : "the kernel");
	const struct term *address = global_address(b, module, symbol, wanted->span);
	struct term *term = term_create(b, *term_memory(b, type, address));
	term->text = wanted->name;
	return term;
}

static const struct term *global_in(struct binder *b, struct bound_module *module,
				    const struct wanted *wanted)
{
	struct symbol symbol, unnamed = {.name = "", .kind = SYMBOL_DATA};
	if (wanted->type && find_symbol(b, module, wanted, &symbol))
		return global_at(b, module, &symbol, wanted, wanted->type);
	const struct variable *variable = find_variable(b, module, wanted);
	const struct type *type = wanted->type ?: variable ? variable->type : NULL;
	bool is_thread_local;
	if (variable && variable_fixed_address(variable, &unnamed.address, &is_thread_local)) {
		if (is_thread_local)
			unnamed.kind = SYMBOL_THREAD_LOCAL;
		bool is_symbol = module->object &&
				 object_find_symbol(module->object, wanted->name, &symbol) &&
				 symbol.address == unnamed.address;
		return global_at(b, module, is_symbol ? &symbol : &unnamed, wanted, type);
	}
	if (find_symbol(b, module, wanted, &symbol))
		return global_at(b, module, &symbol, wanted, type);
	// Perhaps the compiler has made it a constant.
	if (variable && variable->location_count && module == b->modules.items)
		return term_of_variable(b, variable,
					b->instances ? chosen_ranges(b, b->instances)
						     : (struct range_list){0},
					wanted->span);
	return NULL;
}

// One that the file imports is reached through its own GOT, wherever it is defined.
static const struct term *imported_global(struct binder *b, const struct wanted *wanted)
{
	uint64_t slot;
	struct bound_module *own = b->modules.items;
	if (!own->object || b->site.in_kernel ||
	    !find_slot(own->object, wanted->name, GOT_ADDRESS, &slot))
		return NULL;
	const struct variable *variable = wanted->type ? NULL : find_variable(b, own, wanted);
	const struct type *type = wanted->type
					  ?: variable ? variable->type
						      : type_elsewhere(b, wanted);
	binder_explain(b, wanted->name, "%s, imported through the slot at %#jx",
		       type ? binder_spell(b, type) : "a symbol", (uintmax_t)slot);
	const struct term *address =
		term_retyped(b, read_slot(b, own, slot), integer_type(8, false));
	return TERM(b, TERM_MEMORY, type ?: &type_unknown, .a = address, .text = wanted->name);
}

// Only what the file could link to: a mistyped name must not find a library's private one.
static const struct term *foreign_global(struct binder *b, const struct wanted *wanted)
{
	for (size_t i = 1; i < b->modules.count && !b->is_constant; i++) {
		struct bound_module *module = &b->modules.items[i];
		struct symbol symbol;
		if (object_defines(module->object, wanted->name) &&
		    object_find_symbol(module->object, wanted->name, &symbol) &&
		    (symbol.is_exported || wanted->file) &&
		    (symbol.kind == SYMBOL_DATA || symbol.kind == SYMBOL_THREAD_LOCAL))
			return global_in(b, module, wanted);
	}
	return NULL;
}

static const struct term *global_anywhere(struct binder *b, const struct wanted *wanted)
{
	return global_in(b, b->modules.items, wanted)
		       ?: imported_global(b, wanted) ?: foreign_global(b, wanted);
}

static struct wanted wanted_global(struct binder *b, const char *name, struct span span)
{
	struct declaration *declaration = declaration_find(&b->declarations, name);
	bool is_declared = declaration && declaration->node->kind == NODE_EXTERN;
	return (struct wanted){name, NULL, is_declared ? declared_type(b, declaration) : NULL,
			       span};
}

const struct term *find_global(struct binder *b, const char *name, struct span span)
{
	struct wanted wanted = wanted_global(b, name, span);
	return global_anywhere(b, &wanted);
}

void globals_offer(struct bound_module *module, struct near *near)
{
	if (module_info(module))
		debuginfo_offer_names(module->info, DEBUGINFO_GLOBAL, near);
	size_t count = module->object ? object_symbol_count(module->object) : 0;
	for (size_t i = 0; i < count; i++) {
		struct symbol symbol = object_symbol(module->object, i);
		if (symbol.kind == SYMBOL_DATA || symbol.kind == SYMBOL_THREAD_LOCAL)
			near_offer(near, symbol.name);
	}
}

// "libc" names libc.so.6, and not libcrypto.so.3.
static bool is_module_named(struct object *object, const char *pattern)
{
	const char *names[] = {object_name(object), object_linkage(object)->soname ?: "",
			       object_path(object)};
	size_t length = strlen(pattern);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!fnmatch(pattern, names[i], 0) ||
		    (starts_with(names[i], pattern) && strchr(".-0123456789", names[i][length])))
			return true;
	return false;
}

static struct bound_module *find_module(struct binder *b, const struct node *argument)
{
	const char *pattern = evaluate_text(b, argument);
	vec_for_each(module, &b->modules)
		if (module->object && is_module_named(module->object, pattern))
			return module;
	struct near near = {.wanted = pattern};
	vec_for_each(module, &b->modules)
		near_offer(&near, module->object ? object_name(module->object) : "");
	b->wants_more_modules = !b->error;
	binder_fail_near(b, argument->span, &near, "no loaded file is named '%s'", pattern);
	return NULL;
}

const struct term *check_var(struct binder *b, const struct node *call)
{
	const char *text = evaluate_text(b, call->list), *at = strchrnul(text, '@');
	struct wanted wanted =
		wanted_global(b, arena_strndup(b->arena, text, at - text), call->list->span);
	wanted.file = *at ? at + 1 : NULL;
	struct bound_module *module = call->list->next ? find_module(b, call->list->next) : NULL;
	if (b->error)
		return term_fail(b);
	const struct term *term =
		module ? global_in(b, module, &wanted) : global_anywhere(b, &wanted);
	if (term || b->error)
		return term ?: term_fail(b);
	struct near near = {.wanted = wanted.name};
	globals_offer(module ?: b->modules.items, &near);
	return binder_fail_near(b, wanted.span, &near, "%s has no global '%s'%s%s",
				module ? object_name(module->object) : binder_file_name(b),
				wanted.name, wanted.file ? " in " : "", wanted.file ?: "");
}
