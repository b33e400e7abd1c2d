#include "probe/bind/values/scope.h"

#include "base/notice.h"
#include "base/text.h"
#include "base/util.h"
#include "binary/debuginfo/sequence.h"
#include "binary/debuginfo/variable_location.h"
#include "lang/check/base_types.h"
#include "lang/fetch/splice.h"
#include "probe/bind/tracepoint.h"
#include "probe/bind/values/result.h"
#include "probe/bind/values/sdt_bind.h"

enum { POINT_ROOM = 2400 };

size_t probe_scope_argument_registers(const struct probe_scope *scope, const uint8_t **ret)
{
	const struct arch *arch = scope->context.arch;
	struct register_list list = scope->is_go	       ? arch->go->arguments
				    : scope->context.in_kernel ? arch->kernel_arguments
							       : arch->arguments;
	*ret = list.numbers;
	return list.count;
}

static const struct type *number_type(const struct probe_scope *scope, unsigned size,
				      bool is_signed)
{
	struct type *type = type_create_integer(scope->arena, "integer", size, is_signed);
	type->is_char = false;
	return type;
}

static void emit_nothing(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
			 fetch_label fail)
{
	(void)name, (void)dst;
	emit_jump(emitter, fail);
}

static void emit_zero(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
		      fetch_label fail)
{
	(void)name, (void)fail;
	emit_constant(emitter, dst, 0);
}

static void emit_slot(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
		      fetch_label fail)
{
	(void)fail;
	emit_move(emitter, dst, name->number);
}

// The number of such a variable encodes both a frame and a register.
#define OF_FRAME(frame, number) ((uint64_t)(frame) << 8 | (number))

static void emit_of_frame(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
			  fetch_label fail)
{
	const struct type *type = type_resolve(name->type);
	emit_register(emitter, dst, name->number & 0xff, name->number >> 8, fail);
	if (type_is_scalar(type))
		emit_extend(emitter, dst, type_size(type) * 8, type->is_signed);
}

static struct error *supply_register(const struct type *type, enum hit_frame frame, unsigned number,
				     struct supplied_name *ret)
{
	*ret = (struct supplied_name){type, .emit = emit_of_frame,
				      .number = OF_FRAME(frame, number)};
	return NULL;
}

// SDT arguments

static void emit_marker_argument(const struct supplied_name *name, struct emitter *emitter,
				 fetch_slot dst, fetch_label fail)
{
	const struct probe_scope *scope = name->context;
	const struct sdt_argument *argument = &scope->marker.items[name->number];
	struct operand_read read = {scope->context.arch, HIT_OWN, argument->size,
				    argument->is_signed && !argument->is_float};
	operand_emit(emitter, &argument->operand, read, dst, fail);
}

static struct error *supply_marker_argument(struct probe_scope *scope, uint64_t number,
					    struct supplied_name *ret)
{
	if (!number || number > scope->marker.count)
		return error_create(ERROR_NOT_FOUND, "%s has %zu argument%s, counted from arg1",
				    scope->site->name, scope->marker.count,
				    scope->marker.count == 1 ? "" : "s");
	const struct sdt_argument *argument = &scope->marker.items[number - 1];
	unsigned size = MIN(argument->size, sizeof(uint64_t));
	*ret = (struct supplied_name){
		argument->is_float && size >= sizeof(float)
			? base_type(size == sizeof(float) ? "float" : "double", sizeof(uint64_t))
			: number_type(scope, size, argument->is_signed),
		.emit = argument->problem ? emit_nothing : emit_marker_argument, scope, number - 1};
	if (argument->problem)
		notice(NOTICE_WARNING, "arg%lu of %s (%s) cannot be read: %s", number,
		       scope->site->name, argument->text, argument->problem);
	scope->gave_warning |= argument->problem != NULL;
	return NULL;
}

// Tracepoints

static void emit_field(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
		       fetch_label fail)
{
	const struct tracepoint_field *field = name->context;
	struct fetch_insn load = {FETCH_LOAD,	     .size = type_size(field->type),
				  .in_kernel = true, .is_signed = field->type->is_signed,
				  .dst = dst,	     .a = dst,
				  .target = fail,    .value = field->offset};
	emit_register(emitter, dst, EXTRA_TRACEPOINT_RECORD, HIT_EXTRAS, fail);
	if (field->type->kind == TYPE_ARRAY)
		return emit_binary_constant(emitter, FETCH_ADD, dst, dst, field->offset);
	if (!field->is_located)
		return emit(emitter, load);
	load.size = sizeof(uint16_t);
	load.dst = emit_take_slot(emitter);
	emit(emitter, load);
	emit_binary(emitter, FETCH_ADD, dst, dst, load.dst);
	emit_binary_constant(emitter, FETCH_ADD, dst, dst,
			     field->is_relative ? field->offset + field->size : 0);
	emit_release_slot(emitter, load.dst);
}

// Arguments that are bound already

struct borrowing {
	fetch_slot slots[FETCH_MAX_SLOTS], dst;
	fetch_label done, fail;
	bool wants_length; // of counted text, and not its address
};

static bool emits_value(const struct fetch_insn *insn)
{
	return insn->op == FETCH_EMIT_STRING || insn->op == FETCH_EMIT_TEXT ||
	       (insn->op == FETCH_EMIT_NUMBER && insn->form != FETCH_FORM_UNREAD_TEXT);
}

// What the column would emit goes to a slot instead.
static void borrow(void *context, struct emitter *to, struct fetch_insn insn)
{
	const struct borrowing *b = context;
	insn.dst = b->slots[insn.dst % FETCH_MAX_SLOTS];
	insn.a = b->slots[insn.a % FETCH_MAX_SLOTS];
	insn.b = insn.b == FETCH_CONSTANT ? insn.b : b->slots[insn.b % FETCH_MAX_SLOTS];
	if (emits_value(&insn)) {
		emit(to, (struct fetch_insn){FETCH_MOVE, .dst = b->dst,
					     .b = b->wants_length ? insn.b : insn.a,
					     .value = insn.value});
		emit_jump(to, b->done);
	} else if (insn.op >= FETCH_EMIT_NUMBER) {
		emit_jump(to, b->fail);
	} else {
		emit(to, insn);
	}
}

static void emit_bound(const struct supplied_name *name, struct emitter *emitter, fetch_slot dst,
		       fetch_label fail)
{
	const struct fetch_program *program = name->context;
	struct borrowing b = {.dst = dst, emit_new_label(emitter), fail, name->number};
	for (uint32_t i = 0; i < program->slot_count; i++)
		b.slots[i] = emit_take_slot(emitter);
	splice_program(emitter, program, borrow, &b);
	emit_jump(emitter, fail);
	emit_bind(emitter, b.done);
	for (uint32_t i = 0; i < program->slot_count; i++)
		emit_release_slot(emitter, b.slots[i]);
}

static struct error *supply_bound(const struct probe_scope *scope, struct column *column,
				  struct supplied_name *ret)
{
	*ret = (struct supplied_name){number_type(scope, 8, true), .emit = emit_bound,
				      &column->program};
	vec_for_each(insn, &column->program.insns) {
		if (insn->field != COLUMN_VALUE ||
		    (emits_value(insn) &&
		     (insn->form == FETCH_FORM_FLOAT || insn->form == FETCH_FORM_BYTES)))
			return error_create(
				ERROR_UNSUPPORTED,
				"from the cache, only a number or a string can be used here");
		if (insn->op == FETCH_EMIT_TEXT) {
			struct supplied_name length = *ret;
			length.number = true;
			ret->length = arena_memdup(scope->arena, &length, sizeof(length));
		} else if (insn->op == FETCH_EMIT_STRING)
			ret->type = type_create_pointer(scope->arena, base_type("char", 8),
							scope->context.arch->word_size);
		else if (emits_value(insn))
			ret->type = number_type(scope, 8,
						insn->form == FETCH_FORM_SIGNED ||
							insn->form == FETCH_FORM_ENUM);
	}
	return NULL;
}

// Results

static const struct call_result *result_of(struct probe_scope *scope)
{
	if (!scope->result)
		scope->result =
			call_result_find(scope->binary, scope->site, scope->is_go, scope->arena);
	return scope->result;
}

static void warn_unreadable(struct probe_scope *scope, const char *name, const char *problem)
{
	notice(NOTICE_WARNING, "%s of %s cannot be read: %s", name, scope->site->name, problem);
	scope->gave_warning = true;
}

static struct error *supply_result(struct probe_scope *scope, const struct variable *variable,
				   struct supplied_name *ret)
{
	if (type_resolve(variable->type)->kind == TYPE_VOID)
		return error_create(ERROR_NOT_FOUND, "%s returns no value", scope->site->name);
	if (scope->result->problem)
		warn_unreadable(scope, variable->name, scope->result->problem);
	*ret = (struct supplied_name){variable->type, variable};
	return NULL;
}

// What a function was given to own may be changed or freed by the time that it returns.
static bool is_given_away(const struct probe_scope *scope, const struct variable *parameter)
{
	struct sequence_layout layout;
	return parameter_is_passed_by_pointer(parameter) ||
	       (type_sequence_layout(parameter->type, scope->context.arch->word_size, &layout) &&
		!layout.is_borrowed);
}

static struct error *supply_variable_at_return(struct probe_scope *scope, const char *name,
					       struct supplied_name *ret)
{
	const struct function_signature *signature = function_signature(scope->site->function);
	for (size_t i = 0; i < signature->parameter_count; i++) {
		const struct variable *parameter = &signature->parameters[i];
		if (!streq(parameter->name ?: "", name))
			continue;
		if (is_given_away(scope, parameter)) {
			warn_unreadable(scope, name,
					"by its return, the function may have changed or freed it; "
					"probe its entry");
			struct variable nowhere = {name, parameter->type};
			*ret = (struct supplied_name){
				parameter->type,
				arena_memdup(scope->arena, &nowhere, sizeof(nowhere))};
		}
		return NULL;
	}
	const struct variable *named =
		signature->language == LANGUAGE_GO
			? call_result_named(result_of(scope), name, scope->arena)
			: NULL;
	return named ? supply_result(scope, named, ret) : NULL;
}

static struct error *supply_at_return(struct probe_scope *scope, const char *name,
				      struct supplied_name *ret)
{
	struct register_part part;
	bool is_duration = streq(name, "$duration");
	if (!scope->is_return && !(is_duration && scope->ends_span))
		return error_hint(
			error_create(ERROR_FAILED, "%s is known only when a call returns", name),
			"probe FUNCTION%%return%s", is_duration ? ", or give --since" : "");
	if (streq(name, "$retval"))
		return supply_result(scope, &result_of(scope)->variable, ret);
	if (is_duration)
		return supply_register(number_type(scope, 8, false), HIT_EXTRAS, EXTRA_DURATION,
				       ret);
	if (!arch_find_register(scope->context.arch, name + 1, &part) || part.shift)
		return error_create(ERROR_NOT_FOUND, "%s is no register that can be read here",
				    name);
	return supply_register(number_type(scope, part.bits / 8, false), HIT_EXIT, part.number,
			       ret);
}

static struct error *supply(void *context, const char *name, struct supplied_name *ret)
{
	struct probe_scope *scope = context;
	const char *bare = name + (*name == '$');
	uint64_t number = 0;
	bool is_numbered =
		starts_with(bare, "arg") && text_to_number(bare + 3, UINT16_MAX, &number);
	for (size_t i = 0; scope->bound && i < scope->bound->count; i++)
		if (streq(scope->bound->items[i].name, name))
			return supply_bound(scope, &scope->bound->items[i], ret);
	if (is_numbered && scope->site->note)
		return supply_marker_argument(scope, number, ret);
	if (is_numbered && *name == '$' && scope->is_go && scope->context.is_entry &&
	    number - 1 < scope->context.arch->go->arguments.count)
		return supply_register(number_type(scope, 8, true), HIT_OWN,
				       scope->context.arch->go->arguments.numbers[number - 1], ret);
	if (streq(name, "$retval") || streq(name, "$duration") || *name == '%')
		return supply_at_return(scope, name, ret);
	if (starts_with(name, SCOPE_SLOT_NAME)) {
		*ret = (struct supplied_name){number_type(scope, 8, false), .emit = emit_slot,
					      .number = strtoul(strchr(name, ' '), NULL, 10)};
		return NULL;
	}
	if (scope->is_go && streq(name, "nil")) {
		*ret = (struct supplied_name){number_type(scope, 8, false), .emit = emit_zero};
		return NULL;
	}
	if (scope->is_return && scope->site->function && *name != '$')
		return supply_variable_at_return(scope, name, ret);
	if (streq(name, "$comm"))
		return supply_register(
			type_create_array(scope->arena, base_type("char", 8), COMM_LENGTH),
			HIT_EXTRAS, EXTRA_COMM, ret);
	const struct tracepoint *tracepoint = scope->site->tracepoint;
	for (size_t i = 0; tracepoint && i < tracepoint->field_count; i++)
		if (streq(name, tracepoint->fields[i].name))
			*ret = (struct supplied_name){tracepoint->fields[i].type,
						      .emit = emit_field, &tracepoint->fields[i]};
	return NULL;
}

static void offer(void *context, struct near *near)
{
	static const char *const always[] = {"$retval", "$duration",  "$comm", "$params",
					     "$vars",	"$regparams", "$regs"};
	const struct probe_scope *scope = context;
	const struct tracepoint *tracepoint = scope->site->tracepoint;
	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		near_offer(near, always[i]);
	for (size_t i = 0; i < scope->marker.count; i++)
		near_offer(near, arena_printf(scope->arena, "arg%zu", i + 1));
	for (size_t i = 0; tracepoint && i < tracepoint->field_count; i++)
		near_offer(near, tracepoint->fields[i].name);
}

void probe_scope_init(struct probe_scope *scope, struct probe_binary *binary,
		      const struct probe_site *site, bool is_return, struct arena *arena)
{
	*scope = (struct probe_scope){binary, site, arena, is_return, .room = POINT_ROOM};
	scope->is_go = !binary->in_kernel && probe_binary_is_go_function(binary, site->address);
	scope->context = (struct expression_site){
		.arch = object_arch(binary->object),
		.object = binary->object,
		.info = binary->info,
		.function = site->function,
		.pc = site->function && !site->function->entry ? 0 : site->address,
		.in_kernel = binary->in_kernel,
		.is_entry = site->is_entry,
		.supply = supply,
		.offer = offer,
		.context = scope,
	};
	if (!site->note)
		return;
	sdt_arguments_bind(binary, site->note, arena, &scope->marker);
	if (scope->marker.has_more)
		notice(NOTICE_WARNING, "%s has more than %d arguments; the rest are left out",
		       site->name, SDT_MAX_ARGUMENTS);
}

// Settling

struct settler {
	struct probe_scope *scope;
	bool holds_comm[FETCH_MAX_SLOTS];
};

static void emit_cfa(const struct probe_scope *scope, struct emitter *to, struct fetch_insn insn)
{
	const struct arch *arch = scope->context.arch;
	struct cfa_rule base = {arch->sp, arch->entry_cfa_offset};
	if (!scope->site->is_entry &&
	    !probe_binary_cfa_rule(scope->binary, scope->site->address, &base))
		return emit_jump(to, insn.target);
	emit_register(to, insn.dst, base.number, HIT_OWN, insn.target);
	emit_binary_constant(to, FETCH_ADD, insn.dst, insn.dst, base.offset);
}

// A pointer in the kernel may be the process's. The address says which.
static void emit_read_of_either(struct emitter *to, struct fetch_insn insn)
{
	fetch_label in_user = emit_new_label(to), done = emit_new_label(to);
	emit(to, (struct fetch_insn){FETCH_JUMP_GREATER_EQUAL, .is_signed = true, .a = insn.a,
				     .b = FETCH_CONSTANT, .target = in_user});
	emit(to, insn);
	emit_jump(to, done);
	emit_bind(to, in_user);
	insn.in_kernel = false;
	emit(to, insn);
	emit_bind(to, done);
}

// $comm is in the kernel's memory, whatever is probed.
static void track_comm(struct settler *s, struct fetch_insn *insn)
{
	unsigned traits = fetch_traits(insn->op);
	bool from_a = (traits & FETCH_READS_A) && s->holds_comm[insn->a];
	bool from_b =
		(traits & FETCH_READS_B) && insn->b != FETCH_CONSTANT && s->holds_comm[insn->b];
	insn->in_kernel |= from_a;
	if (insn->op == FETCH_EXTEND && from_a) // no address of the kernel fits an i386 pointer
		insn->size = 64;
	if (traits & FETCH_WRITES_DST)
		s->holds_comm[insn->dst] =
			insn->op == FETCH_REGISTER
				? insn->detail == HIT_EXTRAS && insn->value == EXTRA_COMM
				: insn->op != FETCH_LOAD && (from_a || from_b);
}

static void settle(void *context, struct emitter *to, struct fetch_insn insn)
{
	struct settler *s = context;
	bool is_input = insn.op == FETCH_INPUT;
	bool may_be_users =
		insn.in_kernel && (insn.op == FETCH_EMIT_STRING || insn.op == FETCH_LOAD);
	track_comm(s, &insn);
	if (is_input && insn.value == FETCH_INPUT_CFA)
		emit_cfa(s->scope, to, insn);
	else if (is_input && insn.value == FETCH_INPUT_PC)
		emit_constant(to, insn.dst, (int64_t)s->scope->context.pc);
	else if (is_input && insn.value == FETCH_INPUT_FLAGS)
		emit_constant(to, insn.dst, FETCH_FRAME_INTERRUPTED);
	else if (may_be_users)
		emit_read_of_either(to, insn);
	else
		emit(to, insn);
}

struct error *probe_scope_finish(struct probe_scope *scope, struct emitter *emitter, bool in_user,
				 struct fetch_program *ret)
{
	AUTO(fetch_program) struct fetch_program program = {0};
	emit_end(emitter, FETCH_DONE);
	TRY(emit_finish(emitter, &program));
	for (size_t i = program.insns.count; in_user && i-- > 0;) {
		if (program.insns.items[i].op == FETCH_LOAD)
			program.insns.items[i].in_kernel = in_user = false;
	}
	AUTO(emitter) struct emitter settled = {0};
	splice_program(&settled, &program, settle, &(struct settler){scope});
	emit_end(&settled, FETCH_DONE);
	return emit_finish(&settled, ret);
}
