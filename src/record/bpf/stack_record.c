#include "record/bpf/stack_record.h"

#include "base/cursor.h"

struct extra_pages {
	uint64_t time_ns, start;
	struct buffer bytes;
};

static void extra_pages_destroy(struct extra_pages *pages)
{
	buffer_drop(&pages->bytes);
	free(pages);
}

void stack_record_storage_drop(struct stack_record_storage *storage)
{
	map_for_each(entry, &storage->extra_pages)
		extra_pages_destroy(entry->value.pointer);
	map_drop(&storage->extra_pages);
	buffer_drop(&storage->whole_stack);
	vec_drop(&storage->native);
}

void stack_record_keep_page(const struct stack_page_record *page,
			    struct stack_record_storage *storage)
{
	union map_value *slot = map_slot(&storage->extra_pages, page->tid, NULL);
	struct extra_pages *pages = slot->pointer = slot->pointer ?: NEW(struct extra_pages);
	if (pages->time_ns != page->time_ns) {
		pages->time_ns = page->time_ns;
		pages->start = page->address;
		buffer_truncate(&pages->bytes, 0);
	}
	buffer_append(&pages->bytes, page->bytes, sizeof(page->bytes));
}

static void join_extra_pages(const struct stack_record *record, struct thread_view *view,
			     struct stack_record_storage *storage)
{
	struct extra_pages *pages = map_pointer(&storage->extra_pages, record->tid);
	if (!pages)
		return;
	if (pages->time_ns == record->time_ns &&
	    pages->start == view->stack_start + view->stack_size) {
		struct buffer *whole = &storage->whole_stack;
		buffer_truncate(whole, 0);
		buffer_append(whole, view->stack, view->stack_size);
		buffer_append(whole, pages->bytes.data, pages->bytes.size);
		view->stack = (const uint8_t *)whole->data;
		view->stack_size = whole->size;
	}
	map_remove(&storage->extra_pages, record->tid);
	extra_pages_destroy(pages);
}

bool stack_record_is_whole(const struct stack_record *record, size_t size)
{
	if (size < sizeof(*record))
		return false;
	size_t frames = (size_t)record->kernel_count + record->user_count;
	size_t deferred = record->status == WALK_DEFERRED
				  ? sizeof(struct deferred_walk) + record->stack_size
				  : 0;
	return size - sizeof(*record) >= frames * sizeof(uint64_t) + record->output_size + deferred;
}

static struct native_frame decode_frame(const struct modules *modules, uint64_t word,
					struct module *likely)
{
	if (!(word & FRAME_IN_MODULE))
		return (struct native_frame){.pc = word % (1ULL << FRAME_WORDS_SHIFT),
					     .size = (word >> FRAME_WORDS_SHIFT & FRAME_MAX_WORDS) *
						     sizeof(word),
					     .is_interrupted = word & FRAME_IS_INTERRUPTED};
	uint32_t number = (uint32_t)((word & ~FRAME_IN_MODULE) >> FRAME_MODULE_SHIFT);
	struct module *module =
		likely && likely->number == number ? likely : modules_at(modules, number);
	return (struct native_frame){module, module ? module->table_base + (uint32_t)word : 0};
}

static struct thread_view view_of_rest(const struct stack_record *record,
				       const struct deferred_walk *walk)
{
	bool is_compat = record->flags & STACK_COMPAT;
	return (struct thread_view){
		.arch = is_compat ? ARCH_HOST_COMPAT : ARCH_HOST,
		.registers = is_compat ? host_narrow_registers(&walk->registers) : walk->registers,
		.in_call = walk->in_call,
		.stack = (const uint8_t *)(walk + 1),
		.stack_start = walk->stack_start,
		.stack_size = record->stack_size,
		.thread_pointer = record->pid == record->tid ? 0 : walk->thread.pointer};
}

struct decoded_record stack_record_decode(const struct stack_record *record, size_t size,
					  const struct modules *modules,
					  struct stack_record_storage *storage)
{
	struct cursor c = cursor_over(record + 1, size - sizeof(*record));
	const void *kernel = cursor_take(&c, record->kernel_count * sizeof(uint64_t));
	struct module *last = NULL;
	for (storage->native.count = 0; storage->native.count < record->user_count;)
		last = vec_push(&storage->native, decode_frame(modules, cursor_le64(&c), last))
			       ->module;
	memcpy(storage->comm, record->comm, COMM_SIZE);
	memcpy(storage->process_comm, record->process_comm, COMM_SIZE);
	struct decoded_record decoded = {
		.stack = {.labels = {.comm = storage->process_comm,
				     .thread = storage->comm,
				     .pid = record->pid,
				     .tid = record->tid,
				     .state = record->flags & STACK_PREEMPTED ? STATE_RUNNABLE
					      : record->flags & STACK_OFF_CPU ? STATE_OFF_CPU
									      : STATE_ON_CPU},
			  .kernel = kernel,
			  .kernel_count = record->kernel_count,
			  .from_tracepoint = record->flags & (STACK_OFF_CPU | STACK_AT_PROBE),
			  .native = storage->native.items,
			  .native_count = record->user_count,
			  .live_count = record->user_count,
			  .status = record->status,
			  .output = cursor_take(&c, record->output_size),
			  .output_size = record->output_size}};
	if (record->status == WALK_DEFERRED) {
		decoded.walk = (const void *)(c.data + c.pos);
		decoded.rest = view_of_rest(record, decoded.walk);
		join_extra_pages(record, &decoded.rest, storage);
	}
	return decoded;
}
