#include "probe/tracefs/fetcharg.h"

#include "base/util.h"
#include "lang/fetch/interpret.h"

enum { MAX_FETCHARG_LENGTH = 63 };

enum symbolic_kind {
	SYMBOLIC_NONE, // tracefs cannot express it; text says why
	SYMBOLIC_CONSTANT,
	SYMBOLIC_IMAGE, // a link-time address, with the bias added
	SYMBOLIC_FETCH,
};

// A fetch is `bits` of text from bit `shift` up, extended, then moved `raised` bits up, plus
// number.
struct symbolic {
	enum symbolic_kind kind;
	const char *text;
	uint64_t number;
	uint8_t container; // the bits read, if it is in memory
	uint8_t bits, shift, raised;
	bool is_signed, follows_loaded;
};

struct fetcharg_machine {
	struct probe_binary *binary;
	const struct probe_point *point;
	const struct column *column;
	const struct arch *arch;
	struct arena *arena;
	struct symbolic slots[FETCH_MAX_SLOTS];
};

#define COMPUTES "tracefs does no arithmetic, apart from adding a constant to an address"

static struct symbolic none(const char *why)
{
	return (struct symbolic){SYMBOLIC_NONE, why};
}

static struct symbolic constant(uint64_t number)
{
	return (struct symbolic){SYMBOLIC_CONSTANT, .number = number};
}

static struct symbolic whole(const struct fetcharg_machine *m, const char *text)
{
	return (struct symbolic){SYMBOLIC_FETCH, text, .bits = m->arch->word_size * 8};
}

static bool is_address(const struct fetcharg_machine *m, struct symbolic a)
{
	return a.kind == SYMBOLIC_IMAGE || a.kind == SYMBOLIC_CONSTANT ||
	       (a.kind == SYMBOLIC_FETCH && a.bits >= m->arch->word_size * 8 && !a.shift &&
		!a.raised);
}

static struct symbolic read_register(const struct fetcharg_machine *m,
				     const struct fetch_insn *insn)
{
	if (insn->detail == HIT_EXTRAS)
		return insn->value == EXTRA_COMM ? whole(m, "$comm")
						 : none("tracefs keeps no durations");
	if (insn->value >= m->arch->register_count)
		return none("it is in a register that probes are not given");
	if (insn->detail == HIT_OWN && m->point->is_return)
		return none("a return probe in tracefs no longer has the arguments");
	if (insn->detail == HIT_RESULT && insn->value == m->arch->result)
		return whole(m, "$retval");
	return whole(m, arena_printf(m->arena, "%%%s", m->arch->register_names[insn->value]));
}

// The memory at an address, or NULL.
static const char *memory_text(const struct fetcharg_machine *m, struct symbolic a, bool is_users)
{
	struct object *object = m->binary->object;
	struct symbol symbol;
	uint64_t offset;
	if (a.kind == SYMBOLIC_CONSTANT)
		return arena_printf(m->arena, "@0x%lx", a.number);
	if (a.kind == SYMBOLIC_FETCH) {
		int64_t distance = (int64_t)extend_bits(a.number, m->arch->word_size * 8U, true);
		return arena_printf(m->arena, "%c%s%lu(%s)", distance < 0 ? '-' : '+',
				    is_users && m->binary->in_kernel ? "u" : "",
				    distance < 0 ? -(uint64_t)distance : (uint64_t)distance,
				    a.text);
	}
	if (m->binary->in_kernel)
		return object_symbol_at(object, a.number, &symbol)
			       ? arena_printf(m->arena, "@%s+%lu", symbol.name,
					      a.number - symbol.address)
			       : NULL;
	// The kernel counts from the probe's own address, less its offset in the file. At a return,
	// some kernels count from the caller's instead.
	if (m->point->is_return || !object_address_to_offset(object, m->point->address, &offset))
		return NULL;
	int64_t distance = (int64_t)(a.number - m->point->address + offset);
	return distance < 0 ? NULL : arena_printf(m->arena, "@+0x%lx", distance);
}

static struct symbolic load(const struct fetcharg_machine *m, struct symbolic a,
			    const struct fetch_insn *insn, bool is_users)
{
	if (!is_address(m, a))
		return a.kind == SYMBOLIC_NONE ? a : none(COMPUTES);
	a.number += insn->op == FETCH_LOAD ? (uint64_t)insn->value : 0;
	const char *text = memory_text(m, a, is_users);
	if (!text)
		return none("tracefs cannot name that address from here");
	return (struct symbolic){SYMBOLIC_FETCH,
				 text,
				 .container = insn->size * 8,
				 .bits = insn->size * 8,
				 .is_signed = insn->is_signed,
				 .follows_loaded = a.container};
}

static struct symbolic extend(const struct fetcharg_machine *m, struct symbolic a, unsigned bits,
			      bool is_signed)
{
	if (a.kind == SYMBOLIC_CONSTANT)
		return constant(extend_bits(a.number, bits, is_signed));
	if (a.kind == SYMBOLIC_NONE ||
	    (bits >= m->arch->word_size * 8U && (a.kind == SYMBOLIC_IMAGE || a.number)))
		return a;
	if (a.kind == SYMBOLIC_IMAGE || a.number || a.raised ||
	    (bits > a.bits && bits < 64 && a.is_signed && !is_signed))
		return none(COMPUTES);
	if (bits <= a.bits) {
		a.bits = bits;
		a.is_signed = is_signed;
	}
	return a;
}

static struct symbolic shift_right(struct symbolic a, unsigned count, bool is_signed)
{
	// The left shift that came before has already dropped the value's top bits.
	unsigned kept = MIN(a.bits, 64U - a.raised), dropped = count - a.raised;
	bool is_at_top = kept + a.raised == 64;
	if (count < a.raised || dropped >= kept || (!is_at_top && a.is_signed && !is_signed))
		return none(COMPUTES);
	a.is_signed = is_at_top ? is_signed : a.is_signed;
	a.bits = kept - dropped;
	a.shift += dropped;
	a.raised = 0;
	return a;
}

static struct symbolic compute(const struct fetcharg_machine *m, const struct fetch_insn *insn,
			       struct symbolic a, struct symbolic b)
{
	uint64_t result;
	if (a.kind == SYMBOLIC_NONE || b.kind == SYMBOLIC_NONE)
		return a.kind == SYMBOLIC_NONE ? a : b;
	if (a.kind == SYMBOLIC_CONSTANT && b.kind == SYMBOLIC_CONSTANT)
		return fetch_compute(insn->op, insn->is_signed, a.number, b.number, &result)
			       ? constant(result)
			       : none("it divides by zero");
	if (a.kind == SYMBOLIC_CONSTANT && (insn->op == FETCH_ADD || insn->op == FETCH_OR))
		return compute(m, insn, b, a);
	if (b.kind != SYMBOLIC_CONSTANT)
		return none(insn->op == FETCH_ADD ? "tracefs cannot add two registers" : COMPUTES);
	if (insn->op == FETCH_ADD || insn->op == FETCH_SUBTRACT) {
		a.number += insn->op == FETCH_ADD ? b.number : -b.number;
		return a;
	}
	if ((insn->op == FETCH_MULTIPLY && b.number == 1) || (insn->op == FETCH_OR && !b.number))
		return a;
	if (insn->op == FETCH_AND && b.number && !(b.number & (b.number + 1)))
		return extend(m, a, __builtin_popcountl(b.number), false);
	if (a.kind != SYMBOLIC_FETCH || a.number)
		return none(COMPUTES);
	if (insn->op == FETCH_SHIFT_RIGHT)
		return shift_right(a, b.number & 63, insn->is_signed);
	if (insn->op != FETCH_SHIFT_LEFT || a.raised)
		return none(insn->op == FETCH_MULTIPLY ? "tracefs cannot scale an index"
						       : COMPUTES);
	a.raised = b.number & 63;
	return a;
}

static struct symbolic operand_b(const struct fetcharg_machine *m, const struct fetch_insn *insn)
{
	return insn->b == FETCH_CONSTANT ? constant((uint64_t)insn->value) : m->slots[insn->b];
}

static struct symbolic evaluate(const struct fetcharg_machine *m, const struct fetch_insn *insn)
{
	switch (insn->op) {
	case FETCH_MOVE:
		return operand_b(m, insn);
	case FETCH_ADD ... FETCH_MODULO:
		return compute(m, insn, m->slots[insn->a], operand_b(m, insn));
	case FETCH_EXTEND:
		return extend(m, m->slots[insn->a], insn->size, insn->is_signed);
	case FETCH_LOAD:
		return load(m, m->slots[insn->a], insn, !insn->in_kernel);
	case FETCH_REGISTER:
		return read_register(m, insn);
	default:
		if (insn->op == FETCH_INPUT && insn->value == FETCH_INPUT_BIAS)
			return (struct symbolic){SYMBOLIC_IMAGE};
		return none(insn->op == FETCH_INPUT && insn->value == FETCH_INPUT_THREAD_POINTER
				    ? "tracefs cannot reach thread-local storage"
				    : "tracefs is not given that");
	}
}

static struct fetcharg inexpressible(const char *why)
{
	return (struct fetcharg){.problem = why};
}

static struct fetcharg typed(const struct fetcharg_machine *m, struct symbolic a, const char *type,
			     const char *shortfall)
{
	return (struct fetcharg){arena_printf(m->arena, "%s:%s", a.text, type), shortfall,
				 a.follows_loaded && m->arch->word_size == 4};
}

static struct fetcharg of_number(const struct fetcharg_machine *m, const struct fetch_insn *insn)
{
	struct symbolic a = m->slots[insn->a];
	unsigned declared = m->column->bits ?: 64;
	bool is_float = insn->form == FETCH_FORM_FLOAT;
	if (a.kind == SYMBOLIC_CONSTANT) {
		bool is_signed = insn->form == FETCH_FORM_SIGNED || (int64_t)a.number < 0;
		a = (struct symbolic){SYMBOLIC_FETCH, arena_printf(m->arena, "\\%ld", a.number),
				      .bits = declared, .is_signed = is_signed};
	}
	if (a.kind != SYMBOLIC_FETCH || a.number || a.raised)
		return inexpressible(a.kind == SYMBOLIC_NONE
					     ? a.text
					     : "tracefs cannot give an address "
					       "that it works out, only what is there");
	a = is_float ? extend(m, a, declared, false) : a;
	if (a.shift || a.bits < 8 || __builtin_popcount(a.bits) != 1)
		return typed(
			m, a,
			arena_printf(m->arena, "b%d@%d/%d", a.bits, a.shift, a.container ?: 64),
			a.is_signed ? "tracefs shows a signed bit field as unsigned" : NULL);
	bool is_signed = a.bits < declared || insn->form == FETCH_FORM_ENUM
				 ? a.is_signed
				 : insn->form == FETCH_FORM_SIGNED;
	char letter = is_float || insn->form == FETCH_FORM_HEX ? 'x' : is_signed ? 's' : 'u';
	return typed(m, a, arena_printf(m->arena, "%c%d", letter, MIN(a.bits, declared)),
		     is_float ? "tracefs has no floats, so it shows their bits" : NULL);
}

static struct fetcharg of_string(const struct fetcharg_machine *m, const struct fetch_insn *insn,
				 bool is_users)
{
	struct symbolic a = m->slots[insn->a];
	if (a.kind != SYMBOLIC_FETCH || !streq(a.text, "$comm"))
		a = load(m, a, insn, false);
	if (a.kind == SYMBOLIC_NONE)
		return inexpressible(a.text);
	return typed(m, a, is_users && m->binary->in_kernel ? "ustring" : "string", NULL);
}

// A list is expressed by its first element, which has to be in memory.
static struct fetcharg as_array(const struct fetcharg_machine *m, struct fetcharg first)
{
	size_t count = 0, lists = 0;
	vec_for_each(insn, &m->column->program.insns) {
		count += insn->op == FETCH_EMIT_NUMBER && insn->form != FETCH_FORM_UNREAD_TEXT;
		lists += insn->op == FETCH_EMIT_MARK && insn->field == COLUMN_OPEN_LIST;
	}
	if (!first.text)
		return first;
	if (lists > 1 || !strchr("+-@", *first.text) || strstr(first.text, "string"))
		return inexpressible("tracefs has only flat arrays of numbers in memory");
	first.text = arena_printf(m->arena, "%s[%zu]", first.text, count);
	return first;
}

static struct fetcharg run(struct fetcharg_machine *m, size_t start)
{
	const struct fetch_program *program = &m->column->program;
	for (size_t i = start; i < program->insns.count; i++) {
		const struct fetch_insn *insn = &program->insns.items[i];
		bool is_branch = insn->op > FETCH_JUMP && insn->op <= FETCH_JUMP_GREATER_EQUAL;
		if (insn->op == FETCH_JUMP_GREATER_EQUAL && insn[1].in_kernel &&
		    insn[1].a == insn->a)
			continue; // whose memory it is: tracefs, too, goes by the address
		if (is_branch && (m->slots[insn->a].kind != SYMBOLIC_CONSTANT ||
				  operand_b(m, insn).kind != SYMBOLIC_CONSTANT))
			return inexpressible(start ? "tracefs has no slices; name their members"
						   : "tracefs has no conditions");
		if (insn->op == FETCH_JUMP ||
		    (is_branch && fetch_compare(insn->op, insn->is_signed, m->slots[insn->a].number,
						operand_b(m, insn).number))) {
			if (insn->target <= i)
				return inexpressible("tracefs has no loops");
			i = insn->target - 1;
		} else if (insn->op == FETCH_EMIT_NUMBER) {
			return of_number(m, insn);
		} else if (insn->op == FETCH_EMIT_STRING) {
			return of_string(m, insn, !insn->in_kernel);
		} else if (insn->op == FETCH_EMIT_TEXT) {
			return inexpressible(
				"tracefs has no strings with a length; name its members");
		} else if (insn->op == FETCH_EMIT_MARK && insn->field == COLUMN_OPEN_LIST &&
			   !start) {
			return as_array(m, run(m, i + 1));
		} else if (insn->op == FETCH_EMIT_MARK && insn->field == COLUMN_OPEN_STRUCT) {
			return inexpressible("tracefs has no structs; name its members");
		} else if (fetch_traits(insn->op) & FETCH_WRITES_DST) {
			m->slots[insn->dst] = evaluate(m, insn);
		} else if (!is_branch) {
			break;
		}
	}
	return inexpressible("it is not available there");
}

struct fetcharg fetcharg_derive(struct probe_binary *binary, const struct probe_point *point,
				const struct column *column, struct arena *arena)
{
	struct fetcharg_machine m = {.binary = binary,
				     .point = point,
				     .column = column,
				     .arch = object_arch(binary->object),
				     .arena = arena};
	for (size_t i = 0; i < FETCH_MAX_SLOTS; i++)
		m.slots[i] = none("it is not available there");
	struct fetcharg result = run(&m, 0);
	if (result.text && strlen(result.text) > MAX_FETCHARG_LENGTH)
		return inexpressible("it is longer than the 63 characters that tracefs takes");
	return result;
}
