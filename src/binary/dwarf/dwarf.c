#include "binary/dwarf/dwarf.h"

#include "base/notice.h"
#include "base/trust.h"
#include "binary/dwarf/dwarf_package.h"
#include "binary/dwarf/dwarf_view.h"
#include "binary/dwarf/unit_map.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/internal.h"

#include <dwarf.h>

struct object_dwarf {
	unsigned debug_generation;
	struct elf_file *dwz_file;
	struct dwarf_view *view, *dwz_view; // view is NULL if there is no usable DWARF
	struct dwarf_package *package;
	struct map packaged; // its keys are the skeletons whose units have come from that
	bool has_locations, is_mapped, lacks_split_units, has_sought_package;
	struct unit_ranges ranges;
};

void object_dwarf_destroy(struct object_dwarf *dwarf)
{
	if (!dwarf)
		return;
	dwarf_view_destroy(dwarf->view);
	dwarf_view_destroy(dwarf->dwz_view);
	elf_file_destroy(dwarf->dwz_file);
	dwarf_package_destroy(dwarf->package);
	map_drop(&dwarf->packaged);
	vec_drop(&dwarf->ranges);
	free(dwarf);
}

void object_dwarf_trim(struct object_dwarf *dwarf)
{
	if (dwarf) {
		dwarf_view_trim(dwarf->view);
		dwarf_view_trim(dwarf->dwz_view);
	}
}

bool object_has_dwarf(struct object *object)
{
	return object_dwarf_file(object) != NULL;
}

static struct error *open_views(struct object *object, struct elf_file *file,
				struct object_dwarf *dwarf)
{
	// Half of the names and types would be missing without the dwz file.
	AUTO(heap) char *dwz_id = elf_file_dwz_id(file);
	if (dwz_id && !(dwarf->dwz_file = object_find_dwz_file(object, file)))
		return error_create(ERROR_NOT_FOUND, "its dwz file, with build id %s, is missing",
				    dwz_id);
	if (dwz_id)
		TRY(dwarf_view_create(dwarf->dwz_file, &dwarf->dwz_view));
	TRY(dwarf_view_create(file, &dwarf->view));
	if (dwz_id)
		dwarf_setalt(dwarf_view_dwarf(dwarf->view), dwarf_view_dwarf(dwarf->dwz_view));
	return NULL;
}

static void warn_unreadable(struct object *object, struct error *err)
{
	if (err)
		notice_error(error_wrap(err, "ignoring the debuginfo in %s",
					object_dwarf_file(object)->path));
}

// NULL unless there is DWARF that can be believed.
static struct object_dwarf *opened(struct object *object)
{
	struct object_dwarf *dwarf = object->dwarf;
	if (!dwarf || (!dwarf->view && dwarf->debug_generation != object->debug_generation)) {
		object_dwarf_destroy(dwarf);
		object->dwarf = dwarf = NEW(struct object_dwarf);
		dwarf->debug_generation = object->debug_generation;
		struct elf_file *file = object_dwarf_file(object);
		if (file && elf_file_is_intact(file))
			warn_unreadable(object, open_views(object, file, dwarf));
	}
	return dwarf->view && dwarf_view_is_intact(dwarf->view) &&
			       dwarf_view_is_intact(dwarf->dwz_view)
		       ? dwarf
		       : NULL;
}

struct line_sections object_line_sections(struct object *object)
{
	const struct dwarf_view *view = object->dwarf->view;
	return (struct line_sections){dwarf_view_section(view, ".debug_line"),
				      dwarf_view_section(view, ".debug_line_str"),
				      dwarf_view_section(view, ".debug_str")};
}

Dwarf *object_dwarf(struct object *object)
{
	struct object_dwarf *dwarf = opened(object);
	if (!dwarf)
		return NULL;
	if (!dwarf->has_locations) {
		struct error *err = dwarf_view_unpack_locations(dwarf->view);
		dwarf->has_locations = !err;
		warn_unreadable(object, err);
	}
	return dwarf->has_locations ? dwarf_view_dwarf(dwarf->view) : NULL;
}

static Dwarf_Attribute *find_dwo_name(Dwarf_Die *skeleton, Dwarf_Attribute *ret)
{
	return dwarf_attr(skeleton, DW_AT_dwo_name, ret)
		       ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, ret);
}

static void find_in_package(struct object *object, Dwarf_Die *skeleton, uint64_t id, Dwarf_Die *ret)
{
	struct object_dwarf *dwarf = object->dwarf;
	if (!dwarf->has_sought_package)
		dwarf->package = dwarf_package_find(object);
	dwarf->has_sought_package = true;
	AUTO(buffer) struct buffer dwo = {0};
	Dwarf_Attribute name;
	if (map_find(&dwarf->packaged, (uintptr_t)skeleton->cu))
		dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, ret, NULL, NULL, NULL);
	else if (dwarf->package && find_dwo_name(skeleton, &name) &&
		 dwarf_package_extract(dwarf->package, id, &dwo))
		dwarf_view_pair(dwarf->view, &name, &dwo, ret);
	if (ret->addr)
		map_slot(&dwarf->packaged, (uintptr_t)skeleton->cu, NULL);
}

// libdw can pair a .dwo file with its skeleton only by opening the file itself, so no other
// user may be able to put a FIFO or a device in its place.
static bool may_open_split_unit(struct object *object, Dwarf_Die *skeleton)
{
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(find_dwo_name(skeleton, &attribute));
	const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	if (!name || object->root_fd != HOST_ROOT)
		return false;
	AUTO(heap)
	char *path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", folder ? folder : ".", name);
	struct stat status;
	return *path == '/' && succeeded(path_check_trusted(path)) && stat(path, &status) == 0 &&
	       S_ISREG(status.st_mode);
}

bool object_follow_skeleton(struct object *object, Dwarf_Die *unit)
{
	uint8_t type;
	uint64_t id;
	if (dwarf_cu_info(unit->cu, NULL, &type, NULL, NULL, &id, NULL, NULL) < 0 ||
	    type != DW_UT_skeleton)
		return true;
	Dwarf_Die split = {0};
	find_in_package(object, unit, id, &split);
	if (!split.addr && may_open_split_unit(object, unit))
		dwarf_cu_info(unit->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	object->dwarf->lacks_split_units |= !split.addr;
	if (split.addr)
		*unit = split;
	else
		notice(NOTICE_WARNING,
		       "%s has split DWARF with no .dwp beside it, and its .dwo files are missing "
		       "or another user's, so its variables and inlined calls are unknown",
		       object->path);
	return split.addr != NULL;
}

bool object_lacks_split_units(const struct object *object)
{
	return object->dwarf && object->dwarf->lacks_split_units;
}

bool object_next_unit(struct object *object, Dwarf_CU **position, Dwarf_Die *ret)
{
	Dwarf *dwarf = object_dwarf(object);
	while (dwarf && dwarf_get_units(dwarf, *position, position, NULL, NULL, ret, NULL) == 0) {
		// A unit of an unknown version has no DIE.
		if (ret->addr) {
			object_follow_skeleton(object, ret);
			return true;
		}
	}
	return false;
}

const struct unit_ranges *object_unit_ranges(struct object *object)
{
	struct object_dwarf *dwarf = opened(object);
	if (dwarf && !dwarf->is_mapped) {
		dwarf->is_mapped = true;
		unit_ranges_read(object, dwarf_view_dwarf(dwarf->view), &dwarf->ranges);
		object_dwarf_trim(dwarf);
	}
	return dwarf ? &dwarf->ranges : NULL;
}

bool object_skeleton_at(struct object *object, uint64_t address, Dwarf_Die *ret)
{
	const struct unit_ranges *ranges = object_unit_ranges(object);
	const struct unit_range *range =
		ranges ? unit_range_find(ranges->items, ranges->count, address) : NULL;
	return range && dwarf_offdie(dwarf_view_dwarf(object->dwarf->view), range->unit, ret);
}

bool object_unit_at(struct object *object, uint64_t address, Dwarf_Die *ret)
{
	if (!object_dwarf(object) || !object_skeleton_at(object, address, ret))
		return false;
	object_follow_skeleton(object, ret);
	return true;
}
