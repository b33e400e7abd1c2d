#include "record/bpf/entry_probes.h"

#include "arch/host.h"
#include "base/notice.h"
#include "record/bpf/hook_program.h"

static struct error *add_hook(struct entry_probes *probes, struct object *object,
			      const struct module_hooks *hooks, size_t index, struct uprobes *out)
{
	const struct hook *hook = &hooks->list.items[index];
	struct uprobe probe = {0};
	TRY(entry_program_load(probes->maps, hooks, index, &probe.program_fd));
	vec_push(&probes->programs, probe.program_fd);
	vec_for_each(entry, &hook->entries) {
		probe.address = probe.cookie = *entry;
		if (object_address_to_offset(object, *entry, &probe.offset))
			vec_push(&out->list, probe)->label = xstrdup(hook->function);
	}
	notice(NOTICE_INFO,
	       "--capture entry: each call of %s now costs the target about 1 µs more, or up to 12 "
	       "unless it starts with a push",
	       hook->function);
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
	bool is_new;
	union map_value *slot = map_slot(&probes->uprobes, hooks->first_number, &is_new);
	struct uprobes *uprobes = slot->pointer = slot->pointer ?: NEW(struct uprobes);
	for (size_t i = 0; is_new && i < hooks->list.count; i++)
		if (hooks->list.items[i].entries.count)
			TRY(add_hook(probes, module->object, hooks, i, uprobes));
	if (!uprobes->list.count)
		return NULL;
	struct error *err = process_probes_add(probes->processes, pid,
					       file->hint ^ hooks->first_number, file, uprobes);
	return err ? error_wrap(err, "--capture entry") : NULL;
}

void entry_probes_drop(struct entry_probes *probes)
{
	map_for_each(entry, &probes->uprobes) {
		struct uprobes *uprobes = entry->value.pointer;
		vec_for_each(probe, &uprobes->list)
			free((char *)probe->label);
		vec_drop(&uprobes->list);
		free(uprobes);
	}
	map_drop(&probes->uprobes);
	fd_list_drop(&probes->programs);
}
