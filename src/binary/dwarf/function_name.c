#include "binary/dwarf/function_name.h"

#include "base/buffer.h"
#include "base/util.h"
#include "binary/symbols/symbols.h"

#include <dwarf.h>

enum { MAX_REFERENCES = 16, MAX_NESTING = 64, MAX_NAME = 4096 };
enum { LANGUAGE_C17 = 0x2c }; // older <dwarf.h> lacks DW_LANG_C17

// DIEs have no link to their parent, so the ones that hold functions are listed once per unit.
struct container {
	Dwarf_Die die;
	const void *end; // the last function DIE within it
	size_t parent;	 // an index plus 1
};

struct outline VEC_OF(struct container); // in the unit's order

bool language_is_c(int language)
{
	return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
	       language == DW_LANG_C11 || language == LANGUAGE_C17;
}

// Returns the last function DIE within parent, or NULL.
static const void *add_containers(struct outline *outline, Dwarf_Die *parent, size_t link,
				  unsigned depth)
{
	const void *last = NULL;
	Dwarf_Die die;
	for (int status = depth < MAX_NESTING ? dwarf_child(parent, &die) : 1; status == 0;
	     status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_lexical_block)
			last = add_containers(outline, &die, link, depth + 1) ?: last;
		if (tag != DW_TAG_subprogram && tag != DW_TAG_namespace &&
		    tag != DW_TAG_class_type && tag != DW_TAG_structure_type &&
		    tag != DW_TAG_union_type)
			continue;
		size_t index = outline->count;
		vec_push(outline, (struct container){die, .parent = link});
		const void *end = add_containers(outline, &die, index + 1, depth + 1);
		outline->items[index].end = end;
		outline->count -= !end;
		last = end ? end : tag == DW_TAG_subprogram ? die.addr : last;
	}
	return last;
}

static struct container *container_of(struct function_namer *namer, Dwarf_Die *die)
{
	Dwarf_Die unit;
	if (!dwarf_diecu(die, &unit, NULL, NULL) || language_is_c(dwarf_srclang(&unit)))
		return NULL;
	struct outline *outline = map_pointer(&namer->outlines, (uintptr_t)die->cu);
	if (!outline) {
		outline = NEW(struct outline);
		map_slot(&namer->outlines, (uintptr_t)die->cu, NULL)->pointer = outline;
		add_containers(outline, &unit, 0, 0);
	}
	size_t link = 0, high = outline->count;
	while (link < high) {
		size_t middle = link + (high - link) / 2;
		if (outline->items[middle].die.addr < die->addr)
			link = middle + 1;
		else
			high = middle;
	}
	while (link && outline->items[link - 1].end < die->addr)
		link = outline->items[link - 1].parent;
	return link ? &outline->items[link - 1] : NULL;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
	Dwarf_Attribute link;
	Dwarf_Die next;
	for (int i = 0; i < MAX_REFERENCES &&
			(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
			 dwarf_attr(&die, DW_AT_specification, &link)) &&
			dwarf_formref_die(&link, &next);
	     i++)
		die = next;
	return die;
}

static const char *mangled_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
	if (!name)
		name = dwarf_formstring(
			dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
	return name && (starts_with(name, "_Z") || starts_with(name, "_R")) ? name : NULL;
}

static const char *own_name(Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	if (name)
		return name;
	return dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
}

// Compilers leave out the mangled name of static functions and lambdas, so spell out their scopes.
static void put_name(struct function_namer *namer, Dwarf_Die *die, unsigned depth,
		     struct buffer *out)
{
	const char *mangled =
		dwarf_tag(die) == DW_TAG_subprogram || !depth ? mangled_name(die) : NULL;
	if (mangled) {
		AUTO(heap) char *name = symbol_display_name(mangled);
		buffer_puts(out, name);
		return;
	}
	Dwarf_Die declaration = declaration_of(*die);
	struct container *container =
		depth < MAX_NESTING ? container_of(namer, &declaration) : NULL;
	if (container) {
		put_name(namer, &container->die, depth + 1, out);
		buffer_puts(out, "::");
	}
	buffer_printf(out, "%.*s", MAX_NAME, own_name(die));
}

char *function_name_of(struct function_namer *namer, Dwarf_Die *die)
{
	if (!dwarf_diename(die) && !mangled_name(die))
		return NULL;
	struct buffer name = {0};
	put_name(namer, die, 0, &name);
	return buffer_take(&name);
}

void function_namer_drop(struct function_namer *namer)
{
	map_for_each(entry, &namer->outlines) {
		vec_drop(entry->value.pointer);
		free(entry->value.pointer);
	}
	map_drop(&namer->outlines);
}
