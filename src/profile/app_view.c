#include "profile/app_view.h"

#include "base/util.h"
#include "profile/kernel_frames.h"
#include "profile/labels.h"
#include "profile/merge.h"

#define NONE PAIR_NONE

// Where the frames so far, from the root, have led.
struct place {
	uint32_t path;
	uint32_t first_hidden;	// a frame, to stand for the stack if none is shown
	const char *wait_cause; // by the innermost frame that a recipe gave one
	bool is_known, in_activity, in_libc;
};

struct kernel_frame {
	const char *entry_name;
	struct wait_cause cause;
	bool is_known, is_call_entry;
};

struct app_viewer {
	const struct profile *from;
	struct copier copier;
	struct place *places;	     // by path
	struct kernel_frame *kernel; // by frame
	struct id_vec pending;
};

static struct app_viewer viewer_of(const struct profile *from, struct profile *into)
{
	return (struct app_viewer){
		.from = from,
		.copier = copier_between(into, from),
		.places = xcalloc(from->paths.count, sizeof(struct place)),
		.kernel = xcalloc(from->frames.values.count, sizeof(struct kernel_frame))};
}

static void app_viewer_drop(struct app_viewer *viewer)
{
	copier_drop(&viewer->copier);
	free(viewer->places);
	free(viewer->kernel);
	vec_drop(&viewer->pending);
}

// The length of FILE in a name such as FILE+0x5d80, or 0 for any other name.
static size_t frame_unnamed_file(const struct frame *frame)
{
	const char *plus = frame->kind == FRAME_NATIVE ? strrchr(frame->name, '+') : NULL;
	bool is_address = plus && starts_with(plus, "+0x") && plus[3] &&
			  !plus[3 + strspn(plus + 3, "0123456789abcdef")];
	return is_address ? (size_t)(plus - frame->name) : 0;
}

static bool is_in_libc(const struct frame *frame)
{
	const char *file = path_basename(*frame->module ? frame->module : frame->name);
	return starts_with(file, "libc.so") || starts_with(file, "libc-2") ||
	       starts_with(file, "libpthread") || starts_with(file, "ld-musl");
}

bool frame_is_own_code(const struct frame *frame)
{
	if (frame->role != ROLE_ORDINARY || frame->kind == FRAME_KERNEL || *frame->alias)
		return false;
	if (frame->kind >= FRAME_SCRIPT)
		return *frame->name != '[';
	bool is_system_library =
		(starts_with(frame->module, "/usr/lib") || starts_with(frame->module, "/lib")) &&
		strstr(path_basename(frame->module), ".so");
	return *frame->name != '[' && *frame->module != '[' && !is_system_library &&
	       !is_in_libc(frame) && !starts_with(frame->file, "/usr/include/") &&
	       !starts_with(frame->file, "/rustc/");
}

// Whether it only gets a process or a thread going.
static bool is_start_up(const struct frame *frame)
{
	static const char *const names[] = {"_start",	"clone",	"clone3",
					    "__clone",	"__clone3",	"start_thread",
					    "_start_c", "__GI___clone", "libc_start_main_stage2"};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (streq(frame->name, names[i]))
			return true;
	return starts_with(frame->name, "__libc_start_") ||
	       (frame_unnamed_file(frame) && is_in_libc(frame));
}

// A frame that repeats its caller is left out.
static uint32_t add_summary(struct profile *into, uint32_t path, const struct frame *frame)
{
	uint32_t id = profile_frame(into, frame);
	bool repeats = path != PROFILE_ROOT && into->paths.items[path].second == id;
	return repeats ? path : profile_path(into, path, id);
}

PRINTF_LIKE(4, 5)
static uint32_t add_named(struct profile *into, uint32_t path, enum frame_kind kind,
			  const char *format, ...)
{
	AUTO(heap) char *name = FORMATTED(format);
	return add_summary(into, path, &(struct frame){.kind = kind, .name = name});
}

static uint32_t add_unnamed(struct profile *into, uint32_t path, const char *file, size_t length)
{
	AUTO(heap) char *name = xasprintf("[%.*s]", (int)length, file);
	return add_summary(into, path, &(struct frame){.name = name, .role = ROLE_UNNAMED});
}

static struct place enter(struct app_viewer *viewer, struct place at, uint32_t id)
{
	const struct frame *frame = profile_frame_at(viewer->from, id);
	struct profile *into = viewer->copier.into;
	bool is_script = frame->kind >= FRAME_SCRIPT;
	at.wait_cause = *frame->wait_cause ? frame->wait_cause : at.wait_cause;
	if (starts_with(frame->name, "__libc_start_main"))
		at.path = PROFILE_ROOT; // _start may have no name
	if (frame->role == ROLE_ACTIVITY && !at.in_activity) {
		at.path = add_named(into, at.path, FRAME_NATIVE, "[%s]", frame->alias);
		at.in_activity = true;
		return at;
	}
	at.in_activity &= !is_script || frame->role == ROLE_ACTIVITY; // as in a finaliser
	bool is_libcs_own = at.in_libc && is_in_libc(frame);
	at.in_libc = is_in_libc(frame) &&
		     (at.in_libc || (!is_start_up(frame) && frame->role == ROLE_ORDINARY));
	if (frame->replaced || frame->role == ROLE_PLUMBING || at.in_activity || is_libcs_own ||
	    (at.path == PROFILE_ROOT && !is_script && is_start_up(frame))) {
		at.first_hidden =
			at.first_hidden == NONE ||
					is_in_libc(profile_frame_at(viewer->from, at.first_hidden))
				? id
				: at.first_hidden;
		return at;
	}
	size_t file_length = frame_unnamed_file(frame);
	if (*frame->alias)
		at.path = profile_path(into, at.path,
				       profile_frame(into, &(struct frame){.name = frame->alias,
									   .module = frame->module,
									   .role = ROLE_LIBRARY}));
	else if (file_length)
		at.path = add_unnamed(into, at.path, frame->name, file_length);
	else
		at.path = profile_path(into, at.path, copier_frame(&viewer->copier, id));
	return at;
}

static struct place place_of(struct app_viewer *viewer, uint32_t path)
{
	const struct pair *paths = viewer->from->paths.items;
	for (; path != PROFILE_ROOT && !viewer->places[path].is_known; path = paths[path].first)
		vec_push(&viewer->pending, path);
	struct place at = path == PROFILE_ROOT ? (struct place){.path = PROFILE_ROOT,
								.first_hidden = NONE,
								.is_known = true}
					       : viewer->places[path];
	while (viewer->pending.count) {
		path = viewer->pending.items[--viewer->pending.count];
		viewer->places[path] = at = enter(viewer, at, paths[path].second);
	}
	return at;
}

static const struct kernel_frame *classify(struct app_viewer *viewer, uint32_t id)
{
	const struct frame *frame = profile_frame_at(viewer->from, id);
	bool in_kernel = frame->kind == FRAME_KERNEL;
	if (!viewer->kernel[id].is_known)
		viewer->kernel[id] =
			(struct kernel_frame){.entry_name = kernel_entry_name(frame->name),
					      .cause = wait_cause_of(frame->name, in_kernel),
					      .is_call_entry = kernel_is_call_entry(frame->name),
					      .is_known = true};
	return &viewer->kernel[id];
}

struct kernel_run {
	uint32_t caller;	// the path before it
	uint32_t call;		// the outermost frame that is particular to its system call
	const char *entry_name; // of the outermost entry that is no system call
	struct wait_cause cause;
	bool is_empty;
};

static struct kernel_run kernel_run_of(struct app_viewer *viewer, uint32_t path)
{
	const struct pair *paths = viewer->from->paths.items;
	struct kernel_run run = {.caller = path, .call = NONE, .is_empty = true};
	for (; run.caller != PROFILE_ROOT; run.caller = paths[run.caller].first) {
		uint32_t id = paths[run.caller].second;
		if (profile_frame_at(viewer->from, id)->kind != FRAME_KERNEL)
			break;
		const struct kernel_frame *frame = classify(viewer, id);
		run.is_empty = false;
		run.cause = run.cause.name ? run.cause : frame->cause;
		if (!frame->is_call_entry) {
			run.call = id;
			run.entry_name = frame->entry_name;
		}
	}
	return run;
}

// With no frames of the kernel's, the C library's innermost functions have to tell.
static struct wait_cause cause_in_libc(struct app_viewer *viewer, uint32_t path)
{
	const struct pair *paths = viewer->from->paths.items;
	struct wait_cause cause = {0};
	for (; path != PROFILE_ROOT && !cause.name; path = paths[path].first) {
		if (!is_in_libc(profile_frame_at(viewer->from, paths[path].second)))
			break;
		cause = classify(viewer, paths[path].second)->cause;
	}
	return cause;
}

static uint32_t add_wait(struct app_viewer *viewer, uint32_t path, const struct labels *labels,
			 const struct kernel_run *run, const char *by_recipe)
{
	struct wait_cause cause = run->is_empty ? cause_in_libc(viewer, run->caller) : run->cause;
	const char *name = by_recipe && (cause.is_vague || !cause.name) ? by_recipe : cause.name;
	struct label_text room;
	if (labels->state == STATE_RUNNABLE)
		name = *labels_value(labels, "throttled", &room) ? "CPU quota" : "CPU";
	else if (labels->state == STATE_SUSPENDED)
		name = name ?: "suspended";
	return add_named(viewer->copier.into, path, FRAME_KERNEL, WAITING_PREFIX "%s%s]",
			 name ? ": " : "", name ?: "");
}

static uint32_t add_stand_in(struct app_viewer *viewer, uint32_t hidden)
{
	const struct frame *frame = profile_frame_at(viewer->from, hidden);
	if (*frame->module)
		return add_named(viewer->copier.into, PROFILE_ROOT, FRAME_NATIVE, "[%s]",
				 path_basename(frame->module));
	return profile_path(viewer->copier.into, PROFILE_ROOT,
			    copier_frame(&viewer->copier, hidden));
}

static uint32_t path_in_view(struct app_viewer *viewer, struct profile_entry stack)
{
	struct profile *into = viewer->copier.into;
	const struct labels *labels = profile_labels_at(viewer->from, stack.labels);
	struct kernel_run run = kernel_run_of(viewer, stack.path);
	// A stack that is all the kernel's is about the kernel.
	if (run.caller == PROFILE_ROOT && !*labels->incomplete)
		return copier_path(&viewer->copier, stack.path);
	struct place at = place_of(viewer, run.caller);
	uint32_t path = at.path == PROFILE_ROOT && at.first_hidden != NONE
				? add_stand_in(viewer, at.first_hidden)
				: at.path;
	bool is_shown = !run.is_empty && !at.in_activity;
	if (is_shown && (run.entry_name || run.call == NONE))
		path = add_named(into, path, FRAME_KERNEL, "%s", run.entry_name ?: "[system call]");
	else if (is_shown)
		path = profile_path(into, path, copier_frame(&viewer->copier, run.call));
	return labels->state == STATE_ON_CPU ? path
					     : add_wait(viewer, path, labels, &run, at.wait_cause);
}

struct profile *profile_in_app_view(const struct profile *profile, uint32_t *new_ids)
{
	struct profile *into = profile_create_like(profile);
	AUTO(app_viewer) struct app_viewer viewer = viewer_of(profile, into);
	viewer.copier.drops_addresses = true;
	profile_for_each(entry, profile) {
		uint32_t id = copier_add_at(&viewer.copier, &entry, path_in_view(&viewer, entry),
					    entry.weight);
		if (new_ids)
			new_ids[entry.id] = id;
	}
	into->lost = profile->lost;
	copier_add_times(&viewer.copier);
	return into;
}

void stack_in_app_view(const struct profile *profile, struct profile_entry stack,
		       struct profile *into, struct id_vec *frames)
{
	// Alone in a profile, it costs no more than its own length.
	AUTO(profile) struct profile *alone = profile_create_like(profile);
	profile_path_frames(profile, stack.path, frames);
	vec_for_each(frame, frames)
		*frame = profile_frame(alone, profile_frame_at(profile, *frame));
	uint32_t labels = profile_labels(alone, profile_labels_at(profile, stack.labels));
	uint32_t id = profile_stack(alone, labels, frames->items, frames->count);
	AUTO(app_viewer) struct app_viewer viewer = viewer_of(alone, into);
	stack = (struct profile_entry){.path = alone->stacks.items[id].first, .labels = labels};
	profile_path_frames(into, path_in_view(&viewer, stack), frames);
}
