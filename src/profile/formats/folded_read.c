// profile/formats/folded_read.c: "root;...;leaf COUNT", as any tool writes it and as people save
// it.
#include "base/notice.h"
#include "base/util.h"
#include "profile/formats/readers.h"
#include "profile/tree.h"

#include <ctype.h>
#include <math.h>

enum { MAX_COUNT_LENGTH = 40, FRACTION_SCALE = 1000 };

struct folded {
	struct profile *profile;
	struct interner spellings; // a frame is parsed only the first time
	struct id_vec frames;	   // by spelling
	struct buffer name, comm, reason;
	unsigned scale;
};

static void folded_drop(struct folded *folded)
{
	interner_drop(&folded->spellings);
	vec_drop(&folded->frames);
	buffer_drop(&folded->name);
	buffer_drop(&folded->comm);
	buffer_drop(&folded->reason);
}

// Undoes the escapes of folded_write.c.
static char *unescaped(struct text_slice text, struct buffer *out)
{
	buffer_truncate(out, 0);
	buffer_puts(out, "");
	while (text.size) {
		if (slice_take_prefix(&text, "\\x3b"))
			buffer_putc(out, ';');
		else if (slice_take_prefix(&text, "\\x23"))
			buffer_putc(out, '#');
		else if (slice_take_prefix(&text, "\\x20"))
			buffer_putc(out, ' ');
		else {
			buffer_append(out, *text.text ? text.text : "\\x00", *text.text ? 1 : 4);
			text = (struct text_slice){text.text + 1, text.size - 1};
		}
	}
	return (char *)buffer_text(out);
}

static enum frame_kind take_kind(struct text_slice *text)
{
	for (enum frame_kind kind = FRAME_INLINED; kind <= FRAME_SCRIPT; kind++)
		if (text->size > strlen(entity_suffixes[kind]) &&
		    slice_take_suffix(text, entity_suffixes[kind]))
			return kind;
	return FRAME_NATIVE;
}

// "name (file)". The file may hold brackets of its own: "f ((eval 3))".
static void split_file(char *label, struct frame *frame)
{
	size_t size = strlen(label), open = size, depth = 0;
	if (!ends_with(label, ")"))
		return;
	do {
		open--;
		depth += (label[open] == ')') - (label[open] == '(');
	} while (depth && open);
	if (open < 2 || label[open - 1] != ' ' || open + 2 == size)
		return;
	label[open - 1] = label[size - 1] = '\0';
	frame->file = label + open + 1;
}

static uint32_t frame_for(struct folded *folded, struct text_slice text)
{
	uint32_t spelling = intern(&folded->spellings, text.text, text.size);
	if (spelling == folded->frames.count) {
		struct frame frame = {.kind = take_kind(&text)};
		char *label = unescaped(text, &folded->name);
		frame.name = label;
		if (frame.kind == FRAME_SCRIPT)
			split_file(label, &frame);
		vec_push(&folded->frames, profile_frame(folded->profile, &frame));
	}
	return folded->frames.items[spelling];
}

static bool take_reason(struct text_slice *text)
{
	struct text_slice reason = *text;
	if (!slice_take_prefix(&reason, INCOMPLETE_PREFIX) || !slice_take_suffix(&reason, "]") ||
	    !reason.size)
		return false;
	*text = reason;
	return true;
}

static void add_stack(struct folded *folded, struct text_slice stack, uint64_t weight)
{
	struct labels labels = {0};
	uint32_t path = PROFILE_ROOT;
	while (stack.size) {
		struct text_slice text = slice_trim(slice_split(&stack, ';')), bare = text;
		bool at_root = path == PROFILE_ROOT && !labels.incomplete;
		if (!text.size)
			continue;
		if (at_root && take_reason(&text))
			labels.incomplete = unescaped(text, &folded->reason);
		else if (at_root && !labels.comm && take_kind(&bare) == FRAME_NATIVE)
			labels.comm = unescaped(text, &folded->comm);
		else
			path = profile_path(folded->profile, path, frame_for(folded, text));
	}
	labels.comm_may_be_frame = labels.comm != NULL;
	struct profile *profile = folded->profile;
	profile_add(profile, profile_stack_at(profile, profile_labels(profile, &labels), path),
		    weight);
}

// Removes the last word from *line.
static struct text_slice take_last_word(struct text_slice *line)
{
	size_t start = line->size;
	while (start && !isspace((unsigned char)line->text[start - 1]))
		start--;
	struct text_slice word = {line->text + start, line->size - start};
	*line = slice_trim((struct text_slice){line->text, start});
	return word;
}

// "2.5" or "1e3".
static bool to_decimal(struct text_slice word, double *ret)
{
	char text[MAX_COUNT_LENGTH + 1] = {0}, *end;
	memcpy(text, word.text, MIN(word.size, MAX_COUNT_LENGTH));
	*ret = strtod(text, &end);
	return word.size && strspn(text, "0123456789.eE+-") == word.size && !*end && *ret >= 0 &&
	       *ret < (double)UINT64_MAX / FRACTION_SCALE;
}

static bool is_blank_or_comment(struct text_slice line)
{
	return !line.size || *line.text == '#' || slice_take_prefix(&line, "// ");
}

// Looks at the counts of all lines, for the two things that no single line can settle.
static void survey(struct line_reader lines, struct folded *folded)
{
	size_t counted = 0, counted_twice = 0;
	while (line_next(&lines)) {
		if (is_blank_or_comment(lines.line))
			continue;
		struct text_slice word = take_last_word(&lines.line);
		uint64_t count;
		double decimal;
		if (!slice_to_count(word, &count) && to_decimal(word, &decimal) &&
		    decimal != floor(decimal) && lines.line.size && folded->scale == 1) {
			notice(NOTICE_WARNING,
			       "%s: line %zu has a fraction, so all counts are multiplied by %d",
			       lines.name, lines.number, FRACTION_SCALE);
			folded->scale = FRACTION_SCALE;
			profile_set_types(folded->profile,
					  &(struct value_type){"samples", "thousandths"}, 1);
		}
		counted++;
		counted_twice += slice_to_count(take_last_word(&lines.line), &count);
	}
	if (counted > 1 && counted == counted_twice)
		notice(NOTICE_WARNING,
		       "%s: every line ends in two numbers, and only the last is taken as its "
		       "count",
		       lines.name);
}

static bool to_weight(struct text_slice word, unsigned scale, uint64_t *ret)
{
	double decimal;
	if (slice_to_count(word, ret))
		return !__builtin_mul_overflow(*ret, scale, ret);
	if (!to_decimal(word, &decimal))
		return false;
	*ret = (uint64_t)round(decimal * scale);
	return true;
}

// "Web Content", "operator new(unsigned long)"; but not a row of a table, or a sentence.
static bool may_be_lone_name(struct text_slice text)
{
	enum { MAX_COMM_LENGTH = 15 };
	bool has_letter = false;
	for (size_t i = 0; i < text.size; i++)
		has_letter |= isalpha((unsigned char)text.text[i]) || (text.text[i] & 0x80);
	if (!has_letter || slice_contains(text, "  ") || slice_contains(text, "\t") ||
	    strchr(":=,;", text.text[text.size - 1]))
		return false;
	return text.size <= MAX_COMM_LENGTH || !slice_contains(text, " ") ||
	       slice_take_suffix(&text, ")") || slice_take_suffix(&text, "]");
}

// In prose, code and logs, a space follows a semicolon. Colours have one too.
static bool has_several_frames(struct text_slice text)
{
	if (!slice_contains(text, ";") || slice_contains(text, "\x1b["))
		return false;
	bool are_single_words = true;
	while (text.size) {
		struct text_slice frame = slice_split(&text, ';');
		if (text.size && !isspace((unsigned char)*text.text))
			return true;
		are_single_words &= !slice_contains(slice_trim(frame), " ");
	}
	return are_single_words;
}

// Much other text has lines that end in a number. So most lines have to be stacks, and where none
// has two frames, all of them.
bool folded_recognises(struct line_reader lines)
{
	size_t total = 0, stacks = 0, damaged = 0, lone = 0, indented = 0;
	while (line_next(&lines)) {
		struct text_slice stack = lines.line;
		uint64_t weight;
		if (is_blank_or_comment(stack))
			continue;
		total++;
		bool is_counted = to_weight(take_last_word(&stack), 1, &weight);
		if (!is_counted) {
			damaged += has_several_frames(lines.line);
		} else if (has_several_frames(stack)) {
			stacks++;
		} else if (may_be_lone_name(stack)) {
			lone++;
			indented += lines.indented.text != lines.line.text;
		}
	}
	return stacks ? 2 * (stacks + lone) + damaged >= total : lone - indented == total;
}

struct error *folded_read(struct line_reader *lines, const struct read_options *options,
			  struct profile **profile)
{
	(void)options;
	AUTO(folded) struct folded folded = {*profile, .scale = 1};
	survey(*lines, &folded);
	while (line_next(lines)) {
		struct text_slice stack = lines->line;
		uint64_t weight;
		if (is_blank_or_comment(stack))
			continue;
		if (!to_weight(take_last_word(&stack), folded.scale, &weight))
			line_skip(lines, "it does not end in a count");
		else if (!stack.size)
			line_skip(lines, "it has no stack before its count");
		else
			add_stack(&folded, stack, weight);
	}
	return NULL;
}
