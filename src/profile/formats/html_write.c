// profile/formats/html_write.c: one page that works offline. It holds the profile itself, with
// every view and label; web/model.js describes the data and makes trees of it.
#include "profile/formats/writers.h"
#include "profile/merge.h"
#include "profile/tree.h"
#include "profile/weight.h"

#include "profile/html_assets.h"

static void put_string(const char *before, const char *string, FILE *out)
{
	AUTO(buffer) struct buffer text = {0};
	buffer_puts(&text, before);
	writer_put_json(&text, string);
	writer_flush(&text, out);
}

static const char *comma(size_t index)
{
	return index ? "," : "";
}

static uint32_t string_id(struct profile *profile, const char *text)
{
	return intern_string(&profile->strings, text);
}

static void put_frames(struct profile *profile, FILE *out)
{
	for (uint32_t i = 0; i < profile->frames.values.count; i++) {
		const struct frame *frame = profile_frame_at(profile, i);
		fprintf(out, "%s[%u,%u,%u,%d,%d]", comma(i), string_id(profile, frame->name),
			string_id(profile, frame->file), frame->line, frame->kind, frame->replaced);
	}
}

static void put_labels(struct profile *profile, FILE *out)
{
	for (uint32_t i = 0; i < profile->labels.values.count; i++) {
		const struct labels *labels = profile_labels_at(profile, i);
		fprintf(out, "%s[%u,%u,%u,%u,%u,%d,%d]", comma(i), string_id(profile, labels->comm),
			string_id(profile, labels->thread), string_id(profile, labels->incomplete),
			labels->pid, labels->tid, labels->off_cpu, labels->comm_may_be_frame);
	}
}

static void put_profile(const struct profile *full, FILE *out)
{
	AUTO(profile) struct profile *profile = profile_create_like(full);
	AUTO(copier) struct copier copier = copier_between(profile, full);
	copier.drops_addresses = true;
	profile_for_each(entry, full)
		copier_add(&copier, &entry, entry.weight);

	fputs("{\"frames\":[", out);
	put_frames(profile, out);
	fputs("],\n\"labels\":[", out);
	put_labels(profile, out);
	fputs("],\n\"paths\":[", out);
	for (uint32_t i = 0; i < profile->paths.count; i++) // PROFILE_ROOT counts as -1
		fprintf(out, "%s%u,%u", comma(i), i - profile->paths.items[i].first,
			profile->paths.items[i].second);
	fputs("],\n\"stacks\":[", out);
	profile_for_each(entry, profile)
		fprintf(out, "%s%d,%u,%lu", comma(entry.id), (int32_t)entry.path, entry.labels,
			entry.weight);
	fputs("],\n\"strings\":[", out);
	for (uint32_t i = 0; i < profile->strings.values.count; i++)
		put_string(comma(i), interned_data(&profile->strings, i), out);
	fputs("]}", out);
}

static void put_data(const struct profile *profile, const struct write_options *options, FILE *out)
{
	struct measure measure = profile_measure(profile);
	AUTO(buffer) struct buffer summary = {0};
	profile_put_summary(profile, options->base, &summary);
	put_string("{\"title\":", writer_title(profile, options), out);
	put_string(",\"summary\":", summary.data, out);
	put_string(",\"noun\":", measure.noun, out);
	put_string(",\"view\":", view_names[options->view], out);
	fprintf(out, ",\"lines\":%d,\"unitNs\":%lu,\n\"profiles\":[", options->lines,
		measure.unit_ns);
	put_profile(profile, out);
	if (options->base) {
		fputs(",\n", out);
		put_profile(options->base, out);
	}
	fputs("]}", out);
}

void html_write(const struct profile *profile, const struct write_options *options, FILE *out)
{
	fprintf(out, "%s<style>\n%s</style>\n<script id=\"data\" type=\"application/json\">",
		page_html, page_css);
	put_data(profile, options, out);
	fprintf(out, "</script>\n<script>\n%s%s%s%s</script>\n", model_js, graph_js, tables_js,
		page_js);
}
