// profile/formats/tracer_read.c: the stacks and counts that bpftrace and SystemTap print, leaf
// first.
//
//	@[                         0xffffffff8103ce3b : vfs_read+0xb/0x10 [kernel]
//	    vfs_read+11            0x401136 : main+0x16/0x40 [/usr/bin/app]
//	,                                 12
//	    main+22
//	, app]: 12
#include "base/util.h"
#include "profile/formats/readers.h"

#include <ctype.h>

enum { SNIFFED_LINES = 10000 };

// The stack that is being read.
struct record {
	struct profile *profile;
	VEC(struct frame) frames;
	size_t part_start; // bpftrace prints the kernel and the user part as separate keys
	bool part_is_kernel;
	struct labels labels;
};

static void record_drop(struct record *record)
{
	vec_drop(&record->frames);
}

// Removes a last " (module)" or " [module]", and returns what was inside.
static struct text_slice take_module(struct text_slice *text, char open, const char *close)
{
	const char *start = memrchr(text->text, open, text->size);
	struct text_slice rest = *text;
	if (!start || start == text->text || start[-1] != ' ' || !slice_take_suffix(&rest, close))
		return (struct text_slice){"", 0};
	*text = slice_trim((struct text_slice){text->text, (size_t)(start - text->text)});
	return (struct text_slice){start + 1, (size_t)(rest.text + rest.size - start - 1)};
}

static bool is_kernel_entry(const char *name)
{
	static const char *const entries[] = {
		"entry_SYSCALL", "do_syscall_64", "asm_sysvec_",	  "asm_exc_",
		"asm_common_",	 "ret_from_fork", "secondary_startup_64", "common_startup_64",
		"el0t_64_",	 "el1h_64_",	  "0xffffffff",
	};
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		if (starts_with(name, entries[i]))
			return true;
	return false;
}

static void add_frame(struct record *record, struct text_slice name, struct text_slice module,
		      bool is_kernel)
{
	slice_drop_offset(&name);
	slice_drop_offset(&module);
	vec_push(&record->frames, (struct frame){.name = slice_keep(record->profile, name),
						 .module = slice_keep(record->profile, module),
						 .kind = is_kernel ? FRAME_KERNEL : FRAME_NATIVE});
}

static void end_part(struct record *record)
{
	for (size_t i = record->part_start; record->part_is_kernel && i < record->frames.count; i++)
		record->frames.items[i].kind = FRAME_KERNEL;
	record->part_start = record->frames.count;
	record->part_is_kernel = false;
}

// Kernel frames go on top, whichever part was printed first.
static void end_record(struct record *record, uint64_t count)
{
	struct profile *profile = record->profile;
	uint32_t path = PROFILE_ROOT;
	for (int kernel = 0; kernel <= 1; kernel++)
		for (size_t i = record->frames.count; i--;)
			if ((record->frames.items[i].kind == FRAME_KERNEL) == kernel)
				path = profile_path(
					profile, path,
					profile_frame(profile, &record->frames.items[i]));
	uint32_t labels = profile_labels(profile, &record->labels);
	profile_add(profile, profile_stack_at(profile, labels, path), count);
	record->frames.count = record->part_start = 0;
	record->labels = (struct labels){0};
}

// Removes "@name[" from the start of a line.
static bool take_map_opening(struct text_slice *line)
{
	struct text_slice rest = *line;
	if (!slice_take_prefix(&rest, "@") || !slice_contains(rest, "["))
		return false;
	struct text_slice name = slice_split(&rest, '[');
	for (size_t i = 0; i < name.size; i++)
		if (!isalnum((unsigned char)name.text[i]) && name.text[i] != '_')
			return false;
	*line = rest;
	return true;
}

bool bpftrace_recognises(struct line_reader lines)
{
	while (lines.number < SNIFFED_LINES && line_next(&lines)) {
		struct text_slice line = lines.line;
		if (take_map_opening(&line) &&
		    (!line.size || slice_take_suffix(&line, ",") || slice_contains(line, "]: ")))
			return true;
	}
	return false;
}

// Keys beside the stacks: numbers are taken as the pid and tid, and text as comm.
static void add_keys(struct record *record, struct text_slice keys)
{
	end_part(record);
	while (keys.size) {
		struct text_slice key = slice_trim(slice_split(&keys, ','));
		struct labels *labels = &record->labels;
		uint64_t number;
		if (slice_to_count(key, &number) && number <= UINT32_MAX)
			*(labels->pid ? &labels->tid : &labels->pid) = (uint32_t)number;
		else if (key.size)
			*(labels->comm ? &labels->thread : &labels->comm) =
				slice_keep(record->profile, key);
	}
}

// "name+11", or in the perf style "7f3a2c name+11 (/lib/libc.so.6)".
static void add_bpftrace_frame(struct record *record, struct text_slice text)
{
	size_t digits = slice_span(text, HEX_DIGITS);
	struct text_slice module = {"", 0};
	if (digits >= 4 && digits < text.size && text.text[digits] == ' ') {
		record->part_is_kernel |= digits == 16 && slice_take_prefix(&text, "ffff");
		slice_split(&text, ' ');
		module = take_module(&text, '(', ")");
	}
	add_frame(record, text, module, false);
	record->part_is_kernel |= is_kernel_entry(vec_last(&record->frames)->name);
}

// Splits "keys]: 12". Returns false for a line that closes no map entry.
static bool take_map_closing(struct text_slice *line, struct text_slice *value)
{
	for (size_t i = line->size; i >= 2; i--) {
		if (line->text[i - 2] == ']' && line->text[i - 1] == ':' &&
		    (i == line->size || line->text[i] == ' ')) {
			*value = slice_trim((struct text_slice){line->text + i, line->size - i});
			line->size = i - 2;
			return true;
		}
	}
	return false;
}

struct error *bpftrace_read(struct line_reader *lines, const struct read_options *options,
			    struct profile **profile)
{
	(void)options;
	AUTO(record) struct record record = {*profile};
	bool inside = false;
	while (line_next(lines)) {
		struct text_slice line = lines->line, value;
		bool opens = take_map_opening(&line);
		if (opens && inside) {
			line_skip(lines, "the entry before it has no count");
			end_record(&record, 0);
		}
		inside |= opens;
		if (!inside)
			continue; // the banner, and whatever else the script printed
		bool closes = take_map_closing(&line, &value);
		if (opens || closes || slice_take_prefix(&line, ","))
			add_keys(&record, line);
		else if (line.size)
			add_bpftrace_frame(&record, line);
		if (!closes)
			continue;
		uint64_t count = 0;
		if (!slice_to_count(value, &count))
			line_skip(lines, "its value is not a count");
		end_record(&record, count);
		inside = false;
	}
	if (inside)
		line_skip(lines, "the file ends inside a stack");
	return NULL;
}

// "0x401136 : main+0x16/0x40 [/usr/bin/app]", either half of that, or "0x401136 [app+0x1136]".
static bool is_systemtap_frame(struct text_slice line)
{
	if (slice_contains(line, ";"))
		return false;
	return (slice_take_prefix(&line, "0x") && slice_span(line, HEX_DIGITS)) ||
	       slice_contains(line, "+0x");
}

bool systemtap_recognises(struct line_reader lines)
{
	bool after_frame = false;
	uint64_t count;
	while (lines.number < SNIFFED_LINES && line_next(&lines)) {
		if (after_frame && slice_to_count(lines.line, &count))
			return true;
		if (lines.line.size)
			after_frame = is_systemtap_frame(lines.line);
	}
	return false;
}

static void add_systemtap_frame(struct record *record, struct text_slice text)
{
	slice_take_suffix(&text, " (inexact)");
	struct text_slice module = take_module(&text, '[', "]"), address = text, owner = module;
	bool is_kernel =
		slice_take_prefix(&owner, "kernel") ||
		(slice_take_prefix(&address, "0xffff") && slice_span(address, HEX_DIGITS) == 12);
	address = text;
	if (slice_take_prefix(&address, "0x") && slice_contains(text, " : "))
		slice_split(&text, ':');
	add_frame(record, slice_trim(text), module, is_kernel);
}

struct error *systemtap_read(struct line_reader *lines, const struct read_options *options,
			     struct profile **profile)
{
	(void)options;
	AUTO(record) struct record record = {*profile};
	while (line_next(lines)) {
		uint64_t count;
		if (slice_to_count(lines->line, &count))
			end_record(&record, count);
		else if (!lines->line.size || *lines->line.text == '#')
			continue;
		else if (is_systemtap_frame(lines->line) || !slice_contains(lines->line, " "))
			add_systemtap_frame(&record, lines->line);
		else
			line_skip(lines, "it is neither a frame nor a count");
	}
	if (record.frames.count)
		line_skip(lines, "the file ends inside a stack");
	return NULL;
}
