#include "binary/unwind/scan/survey.h"

enum { MAX_BYTES_TO_SCAN = 16 << 20, MAX_PADDING = 4096, MIN_CALLS_TO_JUDGE = 3 };

struct call_list VEC_OF(struct call {
	uint64_t callee;
	const struct code *gap;
	uint64_t end;
});

bool is_known_never_to_return(const char *name)
{
	static const char *const names[] = {
		"abort",
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"err",
		"errx",
		"verr",
		"verrx",
		"longjmp",
		"_longjmp",
		"siglongjmp",
		"__longjmp_chk",
		"pthread_exit",
		"__assert_fail",
		"__stack_chk_fail",
		"__stack_chk_fail_local",
		"__chk_fail",
		"_Unwind_Resume",
		"__cxa_throw",
		"__cxa_rethrow",
		"__cxa_bad_cast",
		"__cxa_call_unexpected",
		"__cxa_throw_bad_array_new_length",
		"_ZSt9terminatev",
	};
	size_t length = strcspn(name, "@");
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (*name == *names[i] && !strncmp(name, names[i], length) && !names[i][length])
			return true;
	return starts_with(name, "_ZSt") && strstr(name, "__throw_");
}

static void mark(struct survey *survey, uint64_t address, unsigned marks)
{
	const struct code *gap = code_list_at(&survey->gaps, address);
	if (gap)
		survey_byte(survey, gap, address)->marks |= marks;
}

// How many of the `length` bytes at an address come before one that has any of the marks.
static size_t length_before(const struct code_byte *bytes, size_t length, unsigned marks)
{
	size_t done = 0;
	while (done < length && !(bytes[done].marks & marks))
		done++;
	return done;
}

uint64_t survey_skip_padding(const struct survey *survey, const struct code *gap, uint64_t address)
{
	struct code rest = code_between(gap, address, address + MAX_PADDING);
	return address + length_before(survey_byte(survey, gap, address),
				       gap->arch->padding_length(&rest), CODE_NAMED | CODE_SETTLED);
}

static bool instruction_is_inert(const struct arch *arch, const struct instruction *insn)
{
	const struct instruction_effect *effect = &insn->effect;
	bool may_store_in_frame =
		effect->is_store && (effect->action == ACTION_STORE || effect->base == arch->sp ||
				     effect->base == arch->fp);
	return insn->flow == FLOW_NEXT && !effect->written && !may_store_in_frame;
}

static void sweep(struct survey *survey, const struct code *gap, struct call_list *calls)
{
	struct instruction insn;
	for (uint64_t address = gap->address; address < gap->address + gap->size;) {
		if (!instruction_decode(gap, address, &insn)) {
			address++;
			continue;
		}
		struct code_byte *byte = survey_byte(survey, gap, address);
		size_t length = 1 + length_before(byte + 1, insn.length - 1U, CODE_ENTRY);
		address += length;
		if (length < insn.length) // it was data, or padding
			continue;
		if (instruction_is_inert(gap->arch, &insn))
			byte->inert_length = insn.length;
		else if (insn.flow == FLOW_CALL && insn.target)
			mark(survey, insn.target, CODE_ENTRY | CODE_CALLED);
		else if (instruction_jumps_directly(&insn))
			mark(survey, insn.target, CODE_JUMPED_TO);
		else if (!insn.effect.accessed_size && insn.effect.base == NO_REGISTER)
			mark(survey, insn.mentions, CODE_MENTIONED);
		if (insn.flow == FLOW_CALL && insn.target)
			vec_push(calls, (struct call){insn.target, gap, address});
		if (insn.flow > FLOW_BRANCH)
			address = survey_skip_padding(survey, gap, address);
	}
}

// After a function that returns, its caller mostly just goes on. After one that does not comes
// padding, or code that is reached in another way.
static void find_callees_that_never_return(struct survey *survey, const struct call_list *calls)
{
	struct tally {
		uint32_t calls, dead_ends;
	} tally;
	AUTO(map) struct map tallies = {0};
	vec_for_each(call, calls) {
		union map_value *slot = map_slot(&tallies, call->callee, NULL);
		memcpy(&tally, slot, sizeof(tally));
		tally.calls++;
		tally.dead_ends +=
			survey_byte(survey, call->gap, call->end)->marks ||
			survey_skip_padding(survey, call->gap, call->end) > call->end + 1;
		memcpy(slot, &tally, sizeof(tally));
	}
	map_for_each(entry, &tallies) {
		memcpy(&tally, &entry->value, sizeof(tally));
		if (tally.calls >= MIN_CALLS_TO_JUDGE &&
		    tally.dead_ends * 10ULL >= tally.calls * 9ULL)
			map_slot(&survey->never_return, entry->key, NULL);
	}
}

void survey_init(struct survey *survey, const struct code_list *gaps,
		 const struct scan_hints *hints)
{
	*survey = (struct survey){0};
	vec_for_each(gap, gaps) {
		struct code part = *gap;
		part.size = MIN(part.size, MAX_BYTES_TO_SCAN - survey->size);
		if (!part.size)
			continue;
		vec_push(&survey->gaps, part);
		vec_push(&survey->bytes, xcalloc(part.size + 1, sizeof(struct code_byte)));
		survey->size += part.size;
	}
	vec_for_each(entry, &hints->entries)
		mark(survey, *entry, CODE_ENTRY);
	vec_for_each(label, &hints->labels)
		mark(survey, *label, CODE_MENTIONED);
	vec_for_each(callee, &hints->never_return)
		map_slot(&survey->never_return, *callee, NULL);
	AUTO(vec) struct call_list calls = {0};
	vec_for_each(gap, &survey->gaps)
		sweep(survey, gap, &calls);
	find_callees_that_never_return(survey, &calls);
}

void survey_drop(struct survey *survey)
{
	vec_for_each(bytes, &survey->bytes)
		free(*bytes);
	vec_drop(&survey->bytes);
	vec_drop(&survey->gaps);
	map_drop(&survey->never_return);
}
