#include "binary/debuginfo/name_table.h"

#include "base/util.h"

#include <ctype.h>
#include <fnmatch.h>

#define ANONYMOUS_SCOPE "(anonymous namespace)::"

// In `operator<`, the bracket opens nothing.
static bool is_operator(const char *leaf)
{
	size_t length = strlen("operator");
	return starts_with(leaf, "operator") && !isalnum((unsigned char)leaf[length]) &&
	       leaf[length] != '_';
}

const char *name_leaf(const char *qualified)
{
	const char *leaf = qualified;
	int depth = 0;
	for (const char *c = qualified; *c && !is_operator(leaf); c++) {
		depth += (*c == '<' || *c == '(') - (*c == '>' || *c == ')');
		if (depth == 0 && starts_with(c, "::"))
			leaf = ++c + 1;
	}
	return leaf;
}

// FNV-1a. The index stores these, so it must not change.
uint32_t name_hash(const char *leaf)
{
	uint32_t hash = 2166136261U;
	for (; *leaf && *leaf != '<'; leaf++)
		hash = (hash ^ (uint8_t)*leaf) * 16777619U;
	return hash;
}

void name_put_qualified(const struct name *name, struct buffer *out)
{
	if (name->scope)
		buffer_printf(out, "%s::", name->scope);
	buffer_puts(out, name->leaf);
}

static void put_without_templates(const char *qualified, struct buffer *out)
{
	const char *leaf = name_leaf(qualified);
	int depth = 0;
	for (const char *c = qualified; *c; c++) {
		if (c == leaf && is_operator(leaf)) {
			buffer_puts(out, leaf);
			return;
		}
		depth += *c == '<';
		if (depth == 0)
			buffer_putc(out, *c);
		depth -= depth && *c == '>';
	}
}

static bool has_tail(const char *qualified, const char *tail)
{
	size_t before = strlen(qualified) - strlen(tail);
	return ends_with(qualified, tail) && (before == 0 || qualified[before - 1] == ':');
}

enum name_match name_match(const struct name *name, const char *wanted)
{
	if (!name->scope && streq(name->leaf, wanted))
		return NAME_IS;
	// Stacks show anonymous namespaces, and scopes here leave them out.
	AUTO(heap) char *plain = xstrdup(wanted);
	for (char *at; (at = strstr(plain, ANONYMOUS_SCOPE));)
		memmove(at, at + strlen(ANONYMOUS_SCOPE), strlen(at + strlen(ANONYMOUS_SCOPE)) + 1);
	bool is_rooted = starts_with(plain, "::");
	AUTO(buffer) struct buffer full = {0};
	name_put_qualified(name, &full);
	if (streq(buffer_text(&full), plain + (is_rooted ? 2 : 0)))
		return NAME_IS;
	AUTO(buffer) struct buffer bare = {0};
	put_without_templates(buffer_text(&full), &bare);
	bool ends = has_tail(buffer_text(&full), plain) || has_tail(buffer_text(&bare), plain);
	return ends ? NAME_ENDS_WITH : NAME_DIFFERS;
}

bool name_match_glob(const struct name *name, const char *glob)
{
	if (name->linkage && starts_with(glob, "_") && fnmatch(glob, name->linkage, 0) == 0)
		return true;
	if (!name->scope)
		return fnmatch(glob, name->leaf, 0) == 0;
	AUTO(buffer) struct buffer full = {0};
	name_put_qualified(name, &full);
	const char *text = buffer_text(&full), *leaf = text + full.size - strlen(name->leaf);
	for (const char *tail = text; fnmatch(glob, tail, 0) != 0; tail += 2) {
		tail = strstr(tail, "::");
		if (!tail || tail >= leaf)
			return false;
	}
	return true;
}

void name_table_add(struct name_table *table, const char *leaf, uint32_t number)
{
	bool is_new;
	union map_value *last = map_slot(&table->chains, name_hash(leaf), &is_new);
	uint32_t added = table->links.count;
	struct name_link *link = vec_push(&table->links, (struct name_link){number, added});
	if (!is_new) {
		link->next = table->links.items[last->number].next;
		table->links.items[last->number].next = added;
	}
	last->number = added;
}

void name_table_find(const struct name_table *table, const char *leaf, struct number_list *out)
{
	if (!leaf) {
		vec_for_each(link, &table->links)
			vec_push(out, link->number);
		return;
	}
	const union map_value *last = map_find(&table->chains, name_hash(leaf));
	if (!last)
		return;
	uint32_t at = last->number;
	do {
		at = table->links.items[at].next;
		vec_push(out, table->links.items[at].number);
	} while (at != last->number);
}

void name_table_drop(struct name_table *table)
{
	vec_drop(&table->links);
	map_drop(&table->chains);
}
