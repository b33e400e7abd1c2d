#include "binary/symbols/kallsyms.h"

#include "base/buffer.h"
#include "base/map.h"
#include "base/util.h"
#include "base/vec.h"

#include <errno.h>

enum {
	// Symbols state no size. No function is this long, so beyond it lies code that has no
	// symbol, such as a module or a BPF program that has since been unloaded.
	MAX_FUNCTION_SIZE = 128 * 1024,
	PAGE = 4096,
	MAX_STRINGS = 1 << 30,
};

struct kernel_record {
	uint64_t address;
	uint32_t name;	 // an offset in the strings
	uint32_t module; // the same; 0 for the kernel proper
};

struct kallsyms {
	VEC(struct kernel_record) records;
	VEC(uint64_t) ends; // sorted addresses at which a function cannot go on
	struct buffer strings;
	uint32_t last_module;
};

void kallsyms_destroy(struct kallsyms *table)
{
	if (!table)
		return;
	vec_drop(&table->records);
	vec_drop(&table->ends);
	buffer_drop(&table->strings);
	free(table);
}

static uint32_t add_string(struct kallsyms *table, const char *text)
{
	uint32_t offset = table->strings.size;
	buffer_append(&table->strings, text, strlen(text) + 1);
	return offset;
}

static bool is_function(char type, const char *name)
{
	static const char *const end_marks[] = {"_etext", "_einittext"};
	for (size_t i = 0; i < ARRAY_SIZE(end_marks); i++)
		if (streq(name, end_marks[i]))
			return false;
	return strchr("tTwW", type) && !starts_with(name, "__pfx_");
}

// ADDRESS TYPE NAME [MODULE]
static void add_line(struct kallsyms *table, char *line)
{
	char *rest;
	uint64_t address = strtoull(line, &rest, 16);
	if (!address || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return;
	char type = rest[1];
	rest += 3;
	const char *name = strsep(&rest, "\t\n");
	if (!is_function(type, name)) {
		if (!starts_with(name, "__pfx_"))
			vec_push(&table->ends, address);
		return;
	}
	const char *module = "";
	if (rest && *rest++ == '[')
		module = strsep(&rest, "]");
	if (!streq(table->strings.data + table->last_module, module))
		table->last_module = *module ? add_string(table, module) : 0;
	vec_push(&table->records,
		 (struct kernel_record){address, add_string(table, name), table->last_module});
}

// Marks such as _stext and __entry_text_start share their address with a real function, and
// each system call has a name for every ABI.
static size_t obscurity(const char *name)
{
	if (ends_with(name, "text_start") || ends_with(name, "text_end") || streq(name, "_stext") ||
	    streq(name, "_text") || starts_with(name, "__start_") || starts_with(name, "__stop_"))
		return SIZE_MAX;
	return strspn(name, "_") * 2 + !starts_with(name, "__x64_");
}

// Of aliases, the one to show comes last.
static int compare_records(const void *left, const void *right, void *strings)
{
	const struct kernel_record *a = left, *b = right;
	if (a->address != b->address)
		return COMPARE(a->address, b->address);
	size_t ours = obscurity((char *)strings + a->name);
	size_t theirs = obscurity((char *)strings + b->name);
	return COMPARE(theirs, ours) ?: COMPARE(b->name, a->name);
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct error *kallsyms_parse(FILE *text, struct kallsyms **ret)
{
	AUTO(kallsyms) struct kallsyms *table = NEW(struct kallsyms);
	add_string(table, "");
	AUTO(heap) char *line = NULL;
	for (size_t capacity = 0;
	     table->strings.size < MAX_STRINGS && getline(&line, &capacity, text) > 0;)
		add_line(table, line);
	if (!table->records.count)
		return error_hint(
			error_create(ERROR_PERMISSION, "the kernel hides its symbols' addresses"),
			"run as root or with CAP_SYSLOG, and set kernel.kptr_restrict to 0 or 1");
	qsort_r(table->records.items, table->records.count, sizeof(struct kernel_record),
		compare_records, table->strings.data);
	vec_sort(&table->ends, compare_addresses);
	*ret = TAKE(table);
	return NULL;
}

struct error *kallsyms_load(struct kallsyms **ret)
{
	AUTO(stdio) FILE *text = fopen("/proc/kallsyms", "re");
	if (!text)
		return error_from_errno(errno, "cannot open /proc/kallsyms");
	return kallsyms_parse(text, ret);
}

// A line is "NAME SIZE USERS DEPENDENTS STATE ADDRESS", of which the users come and go.
uint64_t kallsyms_modules_hash(void)
{
	AUTO(stdio) FILE *text = fopen("/proc/modules", "re");
	uint64_t hash = hash_string("kernel");
	for (char name[64], address[32];
	     text && fscanf(text, "%63s %*s %*s %*s %*s %31s%*[^\n]", name, address) == 2;)
		hash = hash_bytes(name, strlen(name), hash ^ hash_string(address));
	return hash;
}

size_t kallsyms_count(const struct kallsyms *table)
{
	return table->records.count;
}

struct kernel_symbol kallsyms_symbol(const struct kallsyms *table, size_t index)
{
	const struct kernel_record *record = &table->records.items[index];
	return (struct kernel_symbol){table->strings.data + record->name,
				      table->strings.data + record->module, record->address};
}

// How many of the sorted items, each of which starts with its address, are at or before address.
static size_t count_up_to(const void *items, size_t count, size_t item_size, uint64_t address)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (*(const uint64_t *)((const char *)items + middle * item_size) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

// A module's last function ends with its page, or the next if it is long.
static uint64_t size_limit(const struct kallsyms *table, size_t index)
{
	const struct kernel_record *record = &table->records.items[index];
	bool is_last = index + 1 == table->records.count || record[1].module != record->module;
	if (record->module && is_last && !streq(table->strings.data + record->module, "bpf"))
		return 2 * PAGE - record->address % PAGE;
	return MAX_FUNCTION_SIZE;
}

bool kallsyms_at(const struct kallsyms *table, uint64_t address, struct kernel_symbol *ret)
{
	size_t count = count_up_to(table->records.items, table->records.count,
				   sizeof(struct kernel_record), address);
	if (!count)
		return false;
	struct kernel_symbol symbol = kallsyms_symbol(table, count - 1);
	size_t ends = count_up_to(table->ends.items, table->ends.count, sizeof(uint64_t), address);
	if ((ends && table->ends.items[ends - 1] > symbol.address) ||
	    address - symbol.address >= size_limit(table, count - 1))
		return false;
	*ret = symbol;
	return true;
}
