#include "record/bpf/entry_probes.h"

#include "arch/host.h"
#include "base/notice.h"
#include "record/bpf/hook_program.h"

#include <errno.h>

static struct error *program_for(struct entry_probes *probes, const struct module_hooks *hooks,
				 size_t index, int *ret)
{
	uint64_t number = hooks->first_number + index;
	union map_value *known = map_find(&probes->programs, number);
	if (known) {
		*ret = (int)known->number;
		return NULL;
	}
	TRY(entry_program_load(probes->maps, hooks, index, ret));
	map_slot(&probes->programs, number, NULL)->number = (uint64_t)*ret;
	notice(NOTICE_INFO,
	       "--capture entry: each call of %s now costs the target about 1 µs more, or up to 12 "
	       "unless it starts with a push",
	       hooks->list.items[index].function);
	return NULL;
}

static struct error *attach_hook(struct uprobe *probe, struct object *object,
				 const struct hook *hook, struct fd_list *links)
{
	vec_for_each(entry, &hook->entries) {
		int link;
		probe->cookie = *entry;
		if (!object_address_to_offset(object, *entry, &probe->offset))
			continue;
		AUTO(error) struct error *err = uprobe_attach(probe, &link);
		if (err)
			return err->errno_value == ESRCH
				       ? NULL
				       : error_wrap(TAKE(err), "capturing at %s", hook->function);
		vec_push(links, link);
	}
	return NULL;
}

struct error *entry_probes_attach(struct entry_probes *probes, pid_t pid, struct open_file *file,
				  const struct module_hooks *hooks)
{
	struct module *module = file->module;
	if (!module->object || !open_file_is_current(file))
		return NULL;
	if (object_arch(module->object) != ARCH_HOST)
		return error_create(ERROR_UNSUPPORTED,
				    "--capture entry needs %s code, and %s is not", ARCH_HOST->name,
				    module->path);
	struct fd_list *links =
		file_links_add(&probes->links, pid, file->hint ^ hooks->first_number, file);
	for (size_t i = 0; links && i < hooks->list.count; i++) {
		if (!hooks->list.items[i].entries.count)
			continue;
		struct uprobe probe = {.file_fd = file->fd, .pid = pid};
		TRY(program_for(probes, hooks, i, &probe.program_fd));
		TRY(attach_hook(&probe, module->object, &hooks->list.items[i], links));
	}
	return NULL;
}

void entry_probes_drop(struct entry_probes *probes)
{
	file_links_drop(&probes->links);
	map_for_each(entry, &probes->programs)
		close((int)entry->value.number);
	map_drop(&probes->programs);
}
