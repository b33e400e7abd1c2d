// Compares the rows that are read from a file's instructions with the CFI that was stripped from
// it.
//
//	check_rows WITH_CFI WITHOUT_CFI [-v]
//
// Each instruction that the CFI covers is right, unknown or wrong. The two tables may reach the CFA
// by different registers, and then cannot be compared. With -v, it lists what is not right.
#include "arch/instruction.h"
#include "base/notice.h"
#include "binary/elf/object.h"
#include "binary/unwind/table.h"
#include "binary/unwind/walker/step.h"

#include <inttypes.h>

enum verdict { RIGHT, UNKNOWN, WRONG, NOT_COMPARABLE, VERDICTS };

enum { STACK = 1 << 30 };

static bool is_plain(struct unwind_rule rule)
{
	return rule.kind == RULE_PUSHED || rule.kind == RULE_LINKED;
}

// In an imaginary thread, each register holds 0, and each word of memory its own address.
static bool read_own_address(const void *context, uint64_t address, void *out, size_t size)
{
	unsigned word_size = ((const struct arch *)context)->word_size;
	for (size_t done = 0; done < size; done += word_size)
		memcpy((char *)out + done, &(uint64_t){address + done},
		       MIN(size - done, word_size));
	return true;
}

static struct walker step_at(const struct arch *arch, const struct unwind_table *table, uint64_t pc)
{
	struct walker w = {.target = {table->layout, table->pages, arch, .read = read_own_address,
				      .context = arch}};
	w.frame.known = REGISTER_BIT(arch->register_count) - 1;
	walker_find_rule(&w, pc);
	if (is_plain(w.rule)) {
		w.frame.value[w.rule.cfa_register] = STACK;
		walker_step(&w);
	}
	return w;
}

// CFI goes on naming the slot of a register that has been popped, and may note a push late. Where
// one table has a slot and the other has the register itself, both hold the value. That is taken
// for granted only of the table with CFI.
static bool slots_agree(const struct arch *arch, const struct walker *truth,
			const struct walker *ours, bool *is_lost)
{
	for (unsigned i = 0; i < arch->register_count; i++) {
		if (!(truth->frame.known & REGISTER_BIT(i)) ||
		    (i != arch->pc && !arch_is_callee_saved(arch, i)))
			continue;
		uint64_t theirs = truth->frame.value[i], mine = ours->frame.value[i];
		uint64_t unchanged = i == ours->rule.cfa_register ? STACK : 0;
		if (!(ours->frame.known & REGISTER_BIT(i)))
			*is_lost = true;
		else if (mine != theirs && mine != unchanged && theirs != unchanged)
			return false;
	}
	return true;
}

static enum verdict judge(const struct arch *arch, const struct walker *truth,
			  const struct walker *ours)
{
	if (!is_plain(truth->rule) || truth->rule.flags & RULE_FROM_PROLOGUE)
		return NOT_COMPARABLE;
	if (ours->rule.kind == RULE_NONE || ours->rule.kind == RULE_NO_WAY_OUT)
		return UNKNOWN;
	if (ours->rule.kind == RULE_OUTERMOST)
		return WRONG;
	if (!is_plain(ours->rule) || ours->rule.cfa_register != truth->rule.cfa_register)
		return NOT_COMPARABLE;
	bool is_lost = false;
	if (ours->rule.cfa_offset != truth->rule.cfa_offset ||
	    !slots_agree(arch, truth, ours, &is_lost))
		return WRONG;
	return is_lost ? UNKNOWN : RIGHT;
}

static void compare(struct object *object, const struct unwind_table *truth,
		    const struct unwind_table *ours, bool lists)
{
	static const char *const names[] = {"right", "unknown", "wrong", "not_comparable"};
	uint64_t counts[VERDICTS] = {0};
	for (size_t i = 0; i < truth->function_count; i++) {
		struct code code = {object_arch(object),
				    .address = truth->layout.base + truth->functions[i].start};
		code.bytes = object_bytes_at(object, code.address, &code.size);
		code = code_between(&code, 0, truth->layout.base + truth->functions[i].end);
		struct instruction insn;
		for (uint64_t at = code.address; instruction_decode(&code, at, &insn);
		     at += insn.length) {
			struct code bytes = code_between(&code, at, at + insn.length);
			if (insn.is_padding || code.arch->padding_length(&bytes) == insn.length)
				continue; // most of it never runs
			struct walker a = step_at(code.arch, truth, at),
				      b = step_at(code.arch, ours, at);
			enum verdict verdict = judge(code.arch, &a, &b);
			counts[verdict]++;
			if (lists && verdict != RIGHT)
				printf("%s %" PRIx64 " in %" PRIx64 ": r%d%+d, not r%d%+d\n",
				       names[verdict], at, code.address, a.rule.cfa_register,
				       a.rule.cfa_offset, b.rule.cfa_register, b.rule.cfa_offset);
		}
	}
	for (int verdict = 0; verdict < VERDICTS; verdict++)
		printf("%s=%" PRIu64 "%c", names[verdict], counts[verdict],
		       verdict + 1 < VERDICTS ? ' ' : '\n');
}

static struct error *run(const char *with_cfi, const char *without_cfi, bool lists)
{
	AUTO(object) struct object *whole = NULL;
	AUTO(object) struct object *stripped = NULL;
	AUTO(unwind_table) struct unwind_table *truth = NULL;
	AUTO(unwind_table) struct unwind_table *ours = NULL;
	TRY(object_open(HOST_ROOT, with_cfi, &whole));
	TRY(object_open(HOST_ROOT, without_cfi, &stripped));
	TRY(unwind_table_create(whole, &truth));
	TRY(unwind_table_create(stripped, &ours));
	compare(whole, truth, ours, lists);
	return NULL;
}

int main(int argc, char **argv)
{
	AUTO(error) struct error *err = argc > 2 ? run(argv[1], argv[2], argc > 3) : NULL;
	if (err)
		fprintf(stderr, "%s\n", err->message);
	return argc < 3 || err != NULL;
}
