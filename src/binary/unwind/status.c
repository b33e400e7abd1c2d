#include "binary/unwind/status.h"

const char *walk_status_text(enum walk_status status)
{
	static const char *const texts[WALK_STATUS_COUNT] = {
		[WALK_COMPLETE] = "",
		[WALK_NO_UNWIND_INFO] = "no unwind information",
		[WALK_BAD_UNWIND_INFO] = "bad unwind information",
		[WALK_STACK_UNREADABLE] = "stack unreadable",
		[WALK_STACK_COPY_ENDED] = "stack copy too short",
		[WALK_REGISTER_LOST] = "register not saved",
		[WALK_BAD_RETURN_ADDRESS] = "address outside any code",
		[WALK_ZERO_RETURN_ADDRESS] = "return address is zero",
		[WALK_STACK_LOOPS] = "stack loops",
		[WALK_TOO_DEEP] = "stack too deep",
		[WALK_FILE_UNREADABLE] = "file unreadable",
		[WALK_NO_REGISTERS] = "no user registers",
		[WALK_NOT_STOPPED] = "thread not stopped",
		[WALK_MAPPINGS_IN_DOUBT] = "mappings in doubt",
		[WALK_STEP_FAILED] = "script frame unreadable",
		[WALK_RECIPE_NOT_LOADED] = "recipe not loaded yet",
		[WALK_ROOT_NOT_RECORDED] = "recorded without its root",
	};
	return status < WALK_STATUS_COUNT && texts[status] ? texts[status] : "walk cut short";
}
