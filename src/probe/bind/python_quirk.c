#include "probe/bind/python_quirk.h"

#include "base/util.h"
#include "probe/bind/stored.h"
#include "probe/bind/values/column.h"

static bool is_python_3_11(struct object *object)
{
	struct symbol symbol;
	size_t size = 0;
	const uint8_t *version = object_find_symbol(object, "Py_Version", &symbol)
					 ? object_bytes_at(object, symbol.address, &size)
					 : NULL;
	return version && size >= sizeof(uint32_t) && version[3] == 3 && version[2] == 11;
}

uint64_t python_quirk_semaphore(struct probe_binary *binary, const struct probe *probe)
{
	uint64_t semaphore = 0;
	bool is_needed = false;
	vec_for_each(note, probe_binary_notes(binary)) {
		if (!streq(note->provider, "python"))
			continue;
		if (streq(note->name, "line") &&
		    semaphore_is_valid(binary->object, note->semaphore))
			semaphore = note->semaphore;
		vec_for_each(point, &probe->points)
			is_needed |= point->address == note->address &&
				     streq(note->name, "function__entry");
	}
	return is_needed && is_python_3_11(binary->object) ? semaphore : 0;
}

void python_quirk_apply(struct probe_binary *binary, struct probe *probe)
{
	uint64_t semaphore = python_quirk_semaphore(binary, probe);
	struct symbol quiet;
	if (!semaphore || !object_find_symbol(binary->object, "Py_GetCopyright", &quiet) ||
	    !succeeded(probe_binary_check_address(binary, quiet.address, true)))
		return;
	struct column never = {0};
	column_of_nothing(true, &never);
	vec_push(&probe->points,
		 (struct probe_point){probe->points.items[0].label, .address = quiet.address,
				      .semaphore = semaphore, .filter = never.program});
}
