#include "probe/bind/values/sdt_bind.h"

#include "base/util.h"

static const struct symbol *in_same_file(struct probe_binary *binary, uint64_t site,
					 const struct symbol_list *candidates)
{
	struct symbol function;
	if (!object_symbol_at(binary->object, site, &function) || !*function.file)
		return NULL;
	const struct symbol *found = NULL;
	vec_for_each(candidate, candidates) {
		if (!streq(candidate->file, function.file))
			continue;
		if (found)
			return NULL;
		found = candidate;
	}
	return found ?: candidates->items[0].is_local ? NULL : &candidates->items[0];
}

static const struct symbol *used_by_function(struct probe_binary *binary, uint64_t site,
					     const struct symbol_list *candidates)
{
	const struct instruction_list *code = NULL;
	if (!succeeded(probe_binary_instructions(binary, site, &code)))
		return NULL;
	vec_for_each(insn, code)
		vec_for_each(candidate, candidates)
			if (insn->mentions - candidate->address < candidate->size &&
			    candidate->kind != SYMBOL_THREAD_LOCAL)
				return candidate;
	return NULL;
}

static const struct symbol *by_debuginfo(struct probe_binary *binary, uint64_t site,
					 const struct symbol_list *candidates)
{
	AUTO(vec) struct function_list around = {0};
	AUTO(vec) struct variable_list variables = {0};
	if (probe_binary_debuginfo(binary) && debuginfo_format(binary->info) == DEBUGINFO_DWARF)
		debuginfo_functions_at(binary->info, site, &around);
	vec_for_each(function, &around)
		function_variables(*function, ANY_ADDRESS, &variables);
	if (around.count)
		vec_push(&variables, debuginfo_find_global(binary->info, candidates->items[0].name,
							   NULL, around.items[0]));
	vec_for_each(variable, &variables) {
		uint64_t address;
		bool is_thread_local;
		if (!*variable || !variable_fixed_address(*variable, &address, &is_thread_local))
			continue;
		vec_for_each(candidate, candidates)
			if (candidate->address == address)
				return candidate;
	}
	return NULL;
}

// Source files can each have a static of one name, and the note does not say whose it means.
static const char *find_symbol(struct probe_binary *binary, uint64_t site, const char *name,
			       struct symbol *ret)
{
	AUTO(vec) struct symbol_list candidates = {0};
	object_find_symbols(binary->object, name, &candidates);
	if (!candidates.count)
		return starts_with(name, ".L") ? "the assembler keeps no symbol for that label"
					       : "the file has no such symbol; it may be stripped";
	const struct symbol *found = &candidates.items[0];
	if (vec_last(&candidates)->is_local && vec_last(&candidates)->address != found->address)
		found = in_same_file(binary, site, &candidates)
				?: used_by_function(binary, site, &candidates)
				?: by_debuginfo(binary, site, &candidates);
	if (!found)
		return "several statics have that name, and only debuginfo can tell which it is";
	*ret = *found;
	return NULL;
}

static bool find_got_slot(struct object *object, const char *name, uint64_t *ret)
{
	struct object_relocation relocation;
	for (size_t position = 0; object_next_relocation(object, &position, &relocation);) {
		*ret = relocation.address;
		if (arch_got_slot(object_arch(object), relocation.type) == GOT_ADDRESS &&
		    streq(relocation.symbol, name))
			return true;
	}
	return false;
}

static bool find_got(struct object *object, uint64_t *ret)
{
	struct object_section section;
	if (!object_section(object, ".got.plt", &section) &&
	    !object_section(object, ".got", &section))
		return false;
	*ret = section.address;
	return true;
}

// A program's thread-locals end where the thread pointer points.
static uint64_t thread_block_size(const struct object *object)
{
	const struct object_segment *tls = &object_layout(object)->tls;
	return align_up(tls->address + tls->memory_size, MAX(tls->alignment, 1)) - tls->address;
}

static const char *add_symbol(struct probe_binary *binary, uint64_t site,
			      struct sdt_argument *argument)
{
	struct object *object = binary->object;
	struct operand *operand = &argument->operand;
	struct symbol symbol = {0};
	uint64_t got = 0;
	if (argument->relocation == RELOCATION_GOT_SLOT) {
		*operand = (struct operand){OPERAND_MEMORY};
		// The linker makes no slot for a symbol that cannot be interposed.
		if (!find_got_slot(object, argument->symbol, &symbol.address))
			operand->kind = OPERAND_CONSTANT;
	}
	const char *problem =
		argument->relocation == RELOCATION_GOT_SLOT && operand->kind == OPERAND_MEMORY
			? NULL
			: find_symbol(binary, site, argument->symbol, &symbol);
	if (problem)
		return problem;
	if (argument->relocation == RELOCATION_GOT_OFFSET && !find_got(object, &got))
		return "the file has no global offset table";
	if (argument->relocation == RELOCATION_THREAD_OFFSET)
		symbol.address -= thread_block_size(object);
	operand->in_image = argument->relocation == RELOCATION_ADDRESS ||
			    argument->relocation == RELOCATION_GOT_SLOT;
	operand->displacement = (int64_t)((uint64_t)operand->displacement + symbol.address - got);
	return NULL;
}

void sdt_arguments_bind(struct probe_binary *binary, const struct sdt_note *note,
			struct arena *arena, struct sdt_arguments *ret)
{
	sdt_arguments_parse(object_arch(binary->object), note->arguments, arena, ret);
	for (size_t i = 0; i < ret->count; i++) {
		struct sdt_argument *argument = &ret->items[i];
		if (argument->symbol && !argument->problem)
			argument->problem = add_symbol(binary, note->address, argument);
	}
}

static void emit_part(struct emitter *emitter, struct register_part part, struct operand_read read,
		      fetch_slot dst, fetch_label fail)
{
	emit_register(emitter, dst, part.number, read.frame, fail);
	emit_binary_constant(emitter, FETCH_SHIFT_RIGHT, dst, dst, part.shift);
	if (part.bits < read.arch->word_size * 8)
		emit_extend(emitter, dst, part.bits, read.is_signed);
}

static void emit_sum(struct emitter *emitter, const struct operand *operand,
		     struct operand_read read, fetch_slot dst, fetch_label fail)
{
	fetch_slot term = emit_take_slot(emitter);
	emit_constant(emitter, dst, operand->displacement);
	for (int i = 0; i < 2; i++) {
		if (!(i ? operand->in_thread : operand->in_image))
			continue;
		emit_input(emitter, term, i ? FETCH_INPUT_THREAD_POINTER : FETCH_INPUT_BIAS, 0,
			   fail);
		emit_binary(emitter, FETCH_ADD, dst, dst, term);
	}
	if (operand->base.bits) {
		read.is_signed = false;
		emit_part(emitter, operand->base, read, term, fail);
		emit_binary(emitter, FETCH_ADD, dst, dst, term);
	}
	if (operand->index.bits) {
		read.is_signed = operand->index_is_signed;
		emit_part(emitter, operand->index, read, term, fail);
		emit_binary_constant(emitter, FETCH_MULTIPLY, term, term, operand->scale);
		emit_binary(emitter, FETCH_ADD, dst, dst, term);
	}
	emit_release_slot(emitter, term);
}

void operand_emit(struct emitter *emitter, const struct operand *operand, struct operand_read read,
		  fetch_slot dst, fetch_label fail)
{
	if (operand->kind == OPERAND_REGISTER) {
		emit_part(emitter, operand->base, read, dst, fail);
	} else {
		emit_sum(emitter, operand, read, dst, fail);
	}
	if (operand->kind != OPERAND_MEMORY)
		return emit_extend(emitter, dst, read.size * 8, read.is_signed);
	emit_extend(emitter, dst, read.arch->word_size * 8U, false);
	emit(emitter,
	     (struct fetch_insn){FETCH_LOAD, .size = read.size, .is_signed = read.is_signed,
				 .dst = dst, .a = dst, .target = fail});
}
