// The bytes as a location expression, which has to lower to a valid program, and as code.
#include "arch/frame_flow.h"
#include "base/cursor.h"
#include "lang/codegen/location_ops.h"

enum { MAX_OPS = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void lower(const struct arch *arch, struct cursor bytes)
{
	struct location_op ops[MAX_OPS];
	struct location_piece piece = {0, LOCATION_WHOLE, false, ops};
	while (cursor_left(&bytes) && piece.op_count < MAX_OPS) {
		ops[piece.op_count].code =
			cursor_u8(&bytes) % LOCATION_EXIT_REGISTER; // as files can have
		ops[piece.op_count++].value = cursor_sleb(&bytes);
	}
	AUTO(emitter) struct emitter emitter = {0};
	struct location_frame frame = {arch, .usage = &(struct location_usage){0}};
	fetch_label fail = emit_new_label(&emitter);
	int64_t offset;
	if (!location_emit_ops(&emitter, &frame, &piece, emit_take_slot(&emitter), fail, &offset))
		return;
	emit_bind(&emitter, fail);
	emit_end(&emitter, FETCH_DONE);
	AUTO(fetch_program) struct fetch_program program = {0};
	if (!succeeded(emit_finish(&emitter, &program)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_arm64};
	const struct arch *arch = all[size % ARRAY_SIZE(all)];
	lower(arch, cursor_over(data, size));
	frame_flow_destroy(frame_flow_create(arch, &(struct code){arch, data, size}, 1, 0));
	return 0;
}
