#include "profile/formats/perf_script_line.h"

#include "base/util.h"

#include <ctype.h>

// A width takes in the spaces before the field.
enum { ID_WIDTH = 5, PERIOD_WIDTH = 10, TIME_WIDTH = 14, ADDRESS_WIDTH = 17 };
enum { ADDRESS_DIGITS = 16, MAX_COMM_LENGTH = 15, MAX_WORDS = 128 };

struct word {
	struct text_slice text;
	size_t width;
	bool follows_tab;
};

struct words {
	struct word items[MAX_WORDS];
	size_t count;
};

static struct word take_word(struct text_slice *rest)
{
	size_t start = 0, end;
	while (start < rest->size && isspace((unsigned char)rest->text[start]))
		start++;
	for (end = start; end < rest->size && !isspace((unsigned char)rest->text[end]);)
		end++;
	struct word word = {
		{rest->text + start, end - start}, end, memchr(rest->text, '\t', start)};
	*rest = (struct text_slice){rest->text + end, rest->size - end};
	return word;
}

static struct text_slice from_to(const char *start, const char *end)
{
	return (struct text_slice){start, (size_t)(end - start)};
}

static const char *end_of(struct text_slice slice)
{
	return slice.text + slice.size;
}

// A symbol can have brackets of its own: "f(int) const", "(anonymous namespace)::g".
static struct text_slice take_file(struct text_slice *text)
{
	const char *close = memrchr(text->text, ')', text->size);
	for (const char *open = close;
	     open && (open = memrchr(text->text, '(', (size_t)(open - text->text)));) {
		struct text_slice inside = from_to(open + 1, close);
		if ((open == text->text || open[-1] == ' ') &&
		    (open[1] == '/' || open[1] == '[' || slice_equals(inside, "inlined") ||
		     slice_equals(inside, "unknown"))) {
			*text = slice_trim(from_to(text->text, open));
			return inside;
		}
	}
	return (struct text_slice){"", 0};
}

static struct script_frame frame_at(uint64_t address, struct text_slice rest)
{
	struct script_frame frame = {.address = address, .symbol = slice_trim(rest)};
	frame.file = take_file(&frame.symbol);
	frame.is_inlined = slice_equals(frame.file, "inlined");
	if (frame.is_inlined)
		frame.file = take_file(&frame.symbol);
	if (slice_equals(frame.file, "[unknown]") || slice_equals(frame.file, "unknown"))
		frame.file.size = 0;
	slice_drop_offset(&frame.symbol);
	slice_drop_offset(&frame.file);
	return frame;
}

bool script_frame_parse(struct text_slice line, struct script_frame *ret, bool *is_indented)
{
	struct word first = take_word(&line);
	uint64_t address;
	if (!slice_to_address(first.text, &address))
		return false;
	*ret = frame_at(address, line);
	*is_indented = first.follows_tab || first.width > ADDRESS_WIDTH;
	return true;
}

static bool to_time(struct text_slice word, uint64_t *ret)
{
	enum { NS_DIGITS = 9 };
	uint64_t seconds, fraction;
	if (!slice_take_suffix(&word, ":") || !slice_to_count(slice_split(&word, '.'), &seconds) ||
	    word.size > NS_DIGITS || !slice_to_count(word, &fraction))
		return false;
	for (size_t i = word.size; i < NS_DIGITS; i++)
		fraction *= 10;
	*ret = seconds * NS_PER_SECOND + fraction;
	return true;
}

static bool to_id(struct text_slice word, uint32_t *ret)
{
	uint64_t id = 0;
	if (!slice_equals(word, "-1") && (!slice_to_count(word, &id) || id > UINT32_MAX))
		return false;
	*ret = (uint32_t)id;
	return true;
}

// One number may be the pid or the tid, and nothing says which.
static bool to_ids(struct text_slice word, struct script_sample *sample)
{
	bool has_both = slice_contains(word, "/");
	struct text_slice first = slice_split(&word, '/');
	uint32_t pid, tid;
	if (!to_id(first, &pid) || !to_id(has_both ? word : first, &tid))
		return false;
	sample->pid = pid;
	sample->tid = tid;
	return sample->has_id = true;
}

static bool is_made_of(struct text_slice word, const char *set)
{
	return word.size && slice_span(word, set) == word.size;
}

static bool is_cpu(struct text_slice word)
{
	return slice_take_prefix(&word, "[") && slice_take_suffix(&word, "]") && word.size > 2 &&
	       is_made_of(word, "-0123456789");
}

static bool is_event(struct text_slice word)
{
	return slice_take_suffix(&word, ":") && word.size && isalpha((unsigned char)*word.text);
}

static bool is_address(const struct word *word, uint64_t *ret)
{
	return (word->width >= ADDRESS_WIDTH || word->text.size == ADDRESS_DIGITS) &&
	       slice_to_address(word->text, ret);
}

// The last padded address that has a symbol after it. Data addresses come before it, and a branch's
// target after.
static size_t find_ip(const struct words *words, size_t first)
{
	size_t found = words->count;
	bool has_symbol = false;
	uint64_t address;
	for (size_t i = first; i < words->count && !slice_equals(words->items[i].text, "=>"); i++) {
		if (!is_address(&words->items[i], &address))
			continue;
		bool is_named = i + 1 < words->count && !is_address(&words->items[i + 1], &address);
		found = is_named || !has_symbol ? i : found;
		has_symbol |= is_named;
	}
	return found;
}

// Without a time before it, a word with a colon may be part of a comm, as in "tmux: server".
static size_t find_event(const struct words *words, size_t end)
{
	size_t found = end;
	for (size_t i = 0; i < end; i++) {
		if (!is_event(words->items[i].text))
			continue;
		found = i;
		if (i + 1 < end &&
		    end_of(words->items[i + 1].text) - words->items[0].text.text > MAX_COMM_LENGTH)
			break;
	}
	bool is_in_comm =
		found == 0 && end > 1 && !is_event(words->items[1].text) &&
		end_of(words->items[1].text) - words->items[0].text.text <= MAX_COMM_LENGTH &&
		!slice_contains(words->items[1].text, "=");
	return is_in_comm ? end : found;
}

// Reads the words before `end`, from right to left. In a line that is not laid out as perf does it,
// widths say nothing.
static void read_task(const struct words *words, size_t end, bool is_padded,
		      struct script_sample *sample)
{
	const struct word *word = words->items;
	if (end > 1 && is_made_of(word[end - 1].text, "0123456789:.") &&
	    word[end - 2].text.size == strlen("2020-01-01") &&
	    is_made_of(word[end - 2].text, "0123456789-") &&
	    slice_contains(word[end - 2].text, "-"))
		end -= 2; // the time of day
	if (end > 1 && is_made_of(word[end - 1].text, "KUHGgMESp") &&
	    (is_cpu(word[end - 2].text) || is_made_of(word[end - 2].text, "0123456789/")))
		end--; // misc
	if (end && is_cpu(word[end - 1].text)) {
		end--;
		is_padded = false; // a CPU is hardly ever asked for without an id
	}
	if (end && (!is_padded || word[end - 1].follows_tab ||
		    word[end - 1].width >= ID_WIDTH + (end > 1) ||
		    slice_contains(word[end - 1].text, "/")))
		end -= to_ids(word[end - 1].text, sample);
	if (end)
		sample->comm = from_to(word[0].text.text, end_of(word[end - 1].text));
}

// Gives the index of the first word after the fields that it reads.
static size_t read_timed(const struct words *words, size_t time, struct script_sample *sample)
{
	const struct word *word = words->items;
	size_t next = time + 1;
	uint64_t address;
	bool is_padded = word[time].width >= TIME_WIDTH;
	if (next < words->count && !is_address(&word[next], &address) &&
	    slice_to_count(word[next].text, &sample->period))
		is_padded &= word[next++].width > PERIOD_WIDTH;
	read_task(words, time, is_padded, sample);
	if (next < words->count && is_event(word[next].text))
		sample->event = word[next++].text;
	return next;
}

static size_t read_untimed(const struct words *words, struct script_sample *sample)
{
	const struct word *word = words->items;
	size_t ip = find_ip(words, 0), event = find_event(words, ip), end = event;
	uint64_t address;
	while (event == ip && end && is_address(&word[end - 1], &address))
		end--;
	if (end && word[end - 1].width >= PERIOD_WIDTH + (end > 1))
		end -= slice_to_count(word[end - 1].text, &sample->period);
	read_task(words, end, true, sample);
	if (event < ip)
		sample->event = word[event++].text;
	return event;
}

struct script_sample script_sample_parse(struct text_slice line)
{
	struct script_sample sample = {.comm.text = "", .event.text = ""};
	struct words words;
	struct text_slice rest = line;
	for (words.count = 0; words.count < MAX_WORDS; words.count++)
		if (!(words.items[words.count] = take_word(&rest)).text.size)
			break;
	size_t time = 0;
	while (time < words.count && !to_time(words.items[time].text, &sample.time_ns))
		time++;
	sample.has_time = time < words.count;
	size_t next =
		sample.has_time ? read_timed(&words, time, &sample) : read_untimed(&words, &sample);
	slice_take_suffix(&sample.event, ":");

	size_t ip = find_ip(&words, next);
	if (ip == words.count && next + 2 < words.count && end_of(slice_trim(line))[-1] == ')')
		ip = next; // its padding has been squeezed out
	uint64_t address;
	if (ip == words.count || !slice_to_address(words.items[ip].text, &address))
		return sample;
	rest = from_to(end_of(words.items[ip].text), end_of(line));
	const char *arrow = memmem(rest.text, rest.size, " => ", strlen(" => "));
	sample.frame = frame_at(address, arrow ? from_to(rest.text, arrow) : rest);
	sample.has_frame = address || sample.frame.symbol.size;
	return sample;
}
