#include "lang/check/binder.h"

#include "base/notice.h"
#include "lang/check/base_types.h"

enum { MAX_DEPTH = 600, MAX_TERMS = 4 * FETCH_MAX_INSNS };

void binder_init(struct binder *b, struct arena *arena, const struct expression_site *site)
{
	*b = (struct binder){arena, *site};
	vec_push(&b->modules, (struct bound_module){site->object, site->info, site->info != NULL});
	for (size_t i = 0; i < site->others.count; i++)
		if (site->others.items[i] != site->object)
			vec_push(&b->modules, (struct bound_module){site->others.items[i]});
}

void binder_drop(struct binder *b)
{
	vec_for_each(module, &b->modules)
		if (module->owns_info)
			debuginfo_destroy(module->info);
	vec_drop(&b->modules);
	vec_drop(&b->unnamed);
	map_drop(&b->declarations);
	map_drop(&b->tags);
	error_destroy(b->error);
}

const struct term *binder_fail_with(struct binder *b, struct span span, struct error *err)
{
	if (b->error)
		error_destroy(err);
	else
		b->error = span_locate(span, err);
	return term_fail(b);
}

const struct term *binder_fail(struct binder *b, struct span span, const char *format, ...)
{
	AUTO(heap) char *message = FORMATTED(format);
	return binder_fail_with(b, span, error_create(ERROR_FAILED, "%s", message));
}

const struct term *binder_fail_near(struct binder *b, struct span span, struct near *near,
				    const char *format, ...)
{
	AUTO(heap) char *message = FORMATTED(format);
	struct error *err = near_hint(near, error_create(ERROR_FAILED, "%s", message));
	near_drop(near);
	return binder_fail_with(b, span, err);
}

void binder_hint_debuginfo(struct binder *b, const char *way_out)
{
	if (!module_info(b->modules.items))
		b->error = error_hint(b->error, "%s has no debuginfo: install it, or %s",
				      binder_file_name(b), way_out);
}

bool binder_enter(struct binder *b, struct span span)
{
	if (b->depth >= MAX_DEPTH)
		binder_fail(b, span, "with its calls inlined, this is nested more than %d deep",
			    MAX_DEPTH);
	if (b->term_count > MAX_TERMS)
		binder_fail(b, span,
			    "too complex: with its calls inlined, it has more than %d parts",
			    MAX_TERMS);
	b->depth += !b->error;
	return !b->error;
}

void binder_explain(struct binder *b, const char *name, const char *format, ...)
{
	if (!b->report || b->error)
		return;
	AUTO(heap) char *meaning = FORMATTED(format);
	AUTO(heap) char *line = xasprintf("\n  %-28s %s\n", name, meaning);
	if (!strstr(buffer_text(b->report), line))
		buffer_puts(b->report, line + 1);
}

struct debuginfo *module_info(struct bound_module *module)
{
	if (!module->has_looked && module->object) {
		struct error *err = debuginfo_open(module->object, &module->info);
		module->owns_info = !err;
		if (err && err->kind == ERROR_NOT_FOUND)
			error_destroy(err);
		else
			notice_error(err);
	}
	module->has_looked = true;
	return module->info;
}

const char *binder_file_name(const struct binder *b)
{
	return b->site.object ? object_name(b->site.object) : "the target";
}

const struct function *binder_function(struct binder *b)
{
	if (!b->instances)
		return b->site.function;
	vec_for_each(instance, b->instances)
		if (instance->is_chosen && instance_function(b, instance))
			return instance->function;
	return NULL;
}

const char *binder_spell(struct binder *b, const struct type *type)
{
	return type ? type_text(type, b->arena) : "text";
}

const struct type *binder_base_type(const struct binder *b, const char *name)
{
	return base_type(name, b->site.arch->word_size);
}

const struct type *binder_pointer_to(struct binder *b, const struct type *target)
{
	return type_create_pointer(b->arena, target, b->site.arch->word_size);
}
