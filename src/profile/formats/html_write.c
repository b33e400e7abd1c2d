// profile/formats/html_write.c: one page that works offline. It holds the profile itself, with
// every view and label; web/model.js describes the data and makes trees of it.
#include "base/util.h"
#include "profile/app_view.h"
#include "profile/formats/source_lines.h"
#include "profile/formats/writers.h"
#include "profile/frame_labels.h"
#include "profile/labels.h"
#include "profile/merge.h"
#include "profile/threads.h"
#include "profile/weight.h"

#include "profile/html_assets.h"

// A profile without its addresses, and the same in the app view.
struct side {
	struct profile *full, *app;
	uint32_t *app_ids; // by stack
};

struct page {
	struct side sides[2];
	struct frame_labels plain, brief;
	struct interner strings;
	FILE *out;
};

static void page_drop(struct page *page)
{
	for (size_t i = 0; i < ARRAY_SIZE(page->sides); i++) {
		profile_destroy(page->sides[i].full);
		profile_destroy(page->sides[i].app);
		free(page->sides[i].app_ids);
	}
	frame_labels_drop(&page->plain);
	frame_labels_drop(&page->brief);
	interner_drop(&page->strings);
}

static struct side side_of(const struct profile *profile)
{
	struct side side = {.full = profile_create_like(profile)};
	AUTO(copier) struct copier copier = copier_between(side.full, profile);
	copier.drops_addresses = true;
	profile_for_each(entry, profile)
		copier_add(&copier, &entry, entry.weight);
	copier_add_times(&copier);
	side.app_ids = xcalloc(side.full->stacks.count, sizeof(uint32_t));
	side.app = profile_in_app_view(side.full, side.app_ids);
	return side;
}

static const char *comma(size_t index)
{
	return index ? "," : "";
}

static void put_paths(struct page *page, const struct profile *profile,
		      const struct frame_labels *labels)
{
	FILE *out = page->out;
	AUTO(buffer) struct buffer label = {0};
	fputs("{\"frames\":[", out);
	for (uint32_t i = 0; i < profile->frames.values.count; i++) {
		const struct frame *frame = profile_frame_at(profile, i);
		uint32_t texts[2];
		for (int with_line = 0; with_line < 2; with_line++) {
			buffer_truncate(&label, 0);
			frame_labels_put(labels, frame, with_line, &label);
			texts[with_line] = intern_string(&page->strings, label.data);
		}
		fprintf(out, "%s[%u,%u,%u,%u,%d,%d]", comma(i), texts[0], texts[1],
			intern_string(&page->strings, frame->file), frame->line, frame->kind,
			frame->replaced);
	}
	fputs("],\n\"paths\":[", out);
	for (uint32_t i = 0; i < profile->paths.count; i++) // PROFILE_ROOT counts as -1
		fprintf(out, "%s%u,%u", comma(i), i - profile->paths.items[i].first,
			profile->paths.items[i].second);
	fputs("]}", out);
}

static void put_labels(struct page *page, const struct profile *profile)
{
	AUTO(vec) struct string_list keys = {0};
	profile_label_keys(profile, &keys);
	fputs("\"keys\":[", page->out);
	vec_for_each(key, &keys)
		writer_print_json(comma(key != keys.items), *key, page->out);
	fputs("],\n\"labels\":[", page->out);
	for (uint32_t i = 0; i < profile->labels.values.count; i++) {
		const struct labels *labels = profile_labels_at(profile, i);
		struct label_text room;
		fprintf(page->out, "%s[%d", comma(i), labels->comm_may_be_frame);
		vec_for_each(key, &keys)
			fprintf(page->out, ",%u",
				intern_string(&page->strings, labels_value(labels, *key, &room)));
		fputc(']', page->out);
	}
	fputs("],\n", page->out);
}

static void put_times(const struct profile *profile, FILE *out)
{
	AUTO(timeline) struct timeline sorted = timeline_sorted(&profile->timeline);
	fprintf(out,
		",\n\"times\":{\"originNs\":%ld,\"tickNs\":%lu,\"durationNs\":%lu,\"samples\":[",
		sorted.origin_ns - (int64_t)profile->start_ns, sorted.tick_ns,
		profile->duration_ns);
	uint32_t tick = 0;
	vec_for_each(sample, &sorted.samples) {
		fprintf(out, "%s%u,%u,%lu", comma(sample != sorted.samples.items),
			sample->tick - tick, sample->stack, sample->weight);
		tick = sample->tick;
	}
	fputs("]}", out);
}

static void put_side(struct page *page, const struct side *side, bool with_times)
{
	FILE *out = page->out;
	fputs("{\"full\":", out);
	put_paths(page, side->full, &page->plain);
	fputs(",\n\"app\":", out);
	put_paths(page, side->app, &page->brief);
	fputs(",\n", out);
	put_labels(page, side->full);
	AUTO(profile_threads) struct profile_threads threads = profile_threads_of(side->full);
	fputs("\"threads\":[", out);
	vec_for_each(thread, &threads.list) {
		AUTO(buffer) struct buffer name = {0};
		thread_put_name(thread->labels, &name);
		fprintf(out, "%s[%u,%d]", comma(thread != threads.list.items),
			intern_string(&page->strings, name.data), thread->is_idle);
	}
	fputs("],\n\"stacks\":[", out);
	profile_for_each(entry, side->full)
		fprintf(out, "%s%d,%d,%u,%u,%lu", comma(entry.id), (int32_t)entry.path,
			(int32_t)side->app->stacks.items[side->app_ids[entry.id]].first,
			entry.labels, threads.by_stack.items[entry.id], entry.weight);
	fputc(']', out);
	if (with_times && profile_has_times(side->full))
		put_times(side->full, out);
	fputc('}', out);
}

static void put_settings(const struct profile *profile, const struct write_options *options,
			 FILE *out)
{
	struct measure measure = profile_measure(profile);
	AUTO(buffer) struct buffer summary = {0};
	profile_put_summary(profile, options->base, &summary);
	writer_print_json("\"title\":", writer_title(profile, options), out);
	writer_print_json(",\"summary\":", summary.data, out);
	writer_print_json(",\"noun\":", measure.noun, out);
	writer_print_json(",\"view\":", view_names[options->view], out);
	fprintf(out, ",\"lines\":%d,\"idle\":%d,\"unitNs\":%lu,\"spanUnitNs\":%lu,\"groups\":[",
		options->lines, options->keeps_idle || options->base || options->view != VIEW_APP,
		measure.unit_ns, profile_span_unit_ns(profile));
	vec_for_each(key, &options->groups)
		writer_print_json(comma(key != options->groups.items), *key, out);
	fputs("],\n", out);
}

static void put_data(const struct profile *profile, const struct write_options *options, FILE *out)
{
	AUTO(page) struct page page = {.sides = {side_of(profile)}, .out = out};
	if (options->base)
		page.sides[1] = side_of(options->base);
	page.plain = frame_labels_for(page.sides[0].full,
				      &(struct write_options){.base = page.sides[1].full});
	page.brief = frame_labels_for(page.sides[0].app,
				      &(struct write_options){.view = VIEW_APP,
							      .is_for_people = true,
							      .base = page.sides[1].app});
	fputc('{', out);
	put_settings(profile, options, out);
	fputs("\"profiles\":[", out);
	put_side(&page, &page.sides[0], !options->base);
	if (options->base) {
		fputs(",\n", out);
		put_side(&page, &page.sides[1], false);
	}
	fputs("],\n\"strings\":[", out);
	for (uint32_t i = 0; i < page.strings.values.count; i++)
		writer_print_json(comma(i), interned_data(&page.strings, i), out);
	fputs("],\n\"sources\":", out);
	if (options->with_source)
		source_lines_write(page.sides[0].full, out);
	fputs(options->with_source ? "}" : "null}", out);
}

void html_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	fprintf(out, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
		page_html, page_css);
	put_data(profile, options, out);
	fprintf(out, "</script>\n<script>\n%s%s%s%s%s%s%s</script>\n", model_js, tree_js,
		address_js, graph_js, timeline_js, tables_js, page_js);
}
