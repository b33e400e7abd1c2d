// What depends on the CPU: V8's registers, and how to tell whether code has its frame yet.
//
// Many builtins never make a frame, and a function is without one at its start and at its end. The
// frame pointer is the caller's then, and the return address is in x30. The instructions that come
// next show where this is so: a push of those two and `ret` are reached only without a frame, and a
// call or their pop only with one.
include "arm64_code.inc";

const CODE_ALIGNMENT = 32;
const EXIT_SIZE = 4;
// These frames have the registers of C++ above their links.
const REGEXP_LINK_SIZE = version < 1100 ? 96 : FRAME_LINK_SIZE;
const ENTRY_LINK_SIZE = 160;

function root_register() { return %x26; }
function return_address_of(struct frame *frame) { return unsigned_address(frame->return_address); }

// A stub may have spilled a string to the same place.
function regexp_subject(struct frame *frame) {
	return frame->marker - 2 < 2 * MAX_FRAME_TYPE && !(frame->marker & 1) ? 0 : frame->bytecode;
}

// It points 256 bytes into the isolate, whose stack guard is near the start and points back.
function is_isolate(root) { return *(u64 *)(root - 256 + 8) == root - 256; }

struct saved_registers { u64 x19, x20, x21, x22, x23, x24, x25, x26, x27, x28; };

function leave_entry_frame(struct frame *frame, fp) {
	s = (struct saved_registers *)(fp + FRAME_LINK_SIZE);
	caller(pc: frame->return_address, sp: fp + ENTRY_LINK_SIZE, fp: frame->caller,
	       x19: s->x19, x20: s->x20, x21: s->x21, x22: s->x22, x23: s->x23, x24: s->x24,
	       x25: s->x25, x26: s->x26, x27: s->x27, x28: s->x28);
}

// The interpreter calls the first bytecode's handler, and each jumps to the next. After that call it
// loads the bytecode again. A frame that is entered after a throw or a deoptimisation jumps there instead,
// and then loads its function.
struct interpreter_return { u32 call, first, second; };
function returns_to_interpreter(address) {
	code = (struct interpreter_return *)(address - 4);
	load = is_hint(code->first) ? code->second : code->first;
	return load == 0xf85e03b4 ? is_indirect_call(code->call) : load == 0xf85f03a1 && is_indirect_jump(code->call);
}

function return_address_of_handler(sp) { return link_register(); }

// A handler that has pushed its link has yet to set the frame pointer, and is still its function's.
function is_in_bytecode_handler(struct frame *frame, sp) {
	return frame->marker & 1 && may_be_interpreted(frame) && sp < (u64)frame &&
	       returns_to_interpreter(link_register()) && $pc - link_register() > 256;
}

// The frame has the place of the last call, and a register has the current one. 0 if it has not.
function place_of_handler(struct frame *frame) {
	return %x20 == frame->bytecode && %x19 + 1 - BYTECODE_START < length_of(%x20) ? %x19 : 0;
}

// Where an instruction loads x30 from, above sp, or -1. With x29 too, it is leaving a frame.
function link_slot(u32 i) {
	if ((i & 0xffc00000) == 0xa8c00000 && is_pair_on_stack(i) && !restores_link(i))
		return bits(i, 0, 5) == 30 ? 0 : bits(i, 10, 5) == 30 ? 8 : -1;
	return i == 0xf94003fe ? 0 : -1;
}

// Code with no frame may still call the write barrier or C++, and then loads what it saved.
function follows_side_call(address) {
	for (at = address; at < address + 16; at += 4) {
		i = instruction_at(at);
		if (link_slot(i) >= 0)
			return true;
		if (sp_change(i) <= 0)
			break;
	}
	return false;
}

// Where a conditional branch at this address leads; 0 if there is none.
function branch_target(address) {
	i = address & 3 ? 0 : *(u32 *)address;
	return is_branch(i) ? target_of(i, address) : 0;
}

// Whether sp has been lowered for the frame's first word, which one of the next instructions stores.
function is_filling_frame(pc, sp, fp) {
	for (at = pc; fp - sp <= 64 && at < pc + 12; at += 4) {
		i = instruction_at(at);
		if ((i & 0xffc003e0) == 0xa90003e0 ? sp + pair_offset(i) == fp - 16 :
		    (i & 0xffc003e0) == 0xf90003e0 && sp + 8 * bits(i, 10, 12) == fp - 8)
			return true;
		if (sp_change(i) || ends_run(i))
			break;
	}
	return false;
}

enum { FRAME_IS_BUILT, BEFORE_FRAME, AFTER_FRAME, UNDECIDED };
enum { RETURN_ADDRESS, CALLER_SP };
enum { LOOK_AHEAD_IN_BUILTIN = 96, LOOK_AHEAD_IN_FUNCTION = 32 };
const LOAD_LINK = 0xa9407bbd; // ldp x29, x30, [x29], before a tail call
const PUSH_X19_AND_X20 = 0xa9bf53f3; // the last before an entry frame's link

// Follows the code from pc until it shows whether it has a frame, and if not, fills in `found`.
function look_ahead(pc, sp, found) {
	found[RETURN_ADDRESS] = link_register();
	other_pc = other_sp = 0; // the last branch that was not taken
	has_jumped_back = has_saved_link = false;
	previous = instruction_at(pc - 4);
	for (left = $generated ? LOOK_AHEAD_IN_FUNCTION : LOOK_AHEAD_IN_BUILTIN; left; left--) {
		i = *(u32 *)pc ?? 0; // its page may be on its way in
		next = pc + 4;
		is_dead_end = is_trap(i);
		found[CALLER_SP] = sp;
		if (i == PUSH_LINK || i == SET_FP) {
			below = i == SET_FP ? instruction_at(pc - 8) : previous;
			found[CALLER_SP] = sp - (i == SET_FP ? 0 : 16) +
					   (below == PUSH_X19_AND_X20 ? ENTRY_LINK_SIZE : FRAME_LINK_SIZE);
			return BEFORE_FRAME;
		} else if (saves_link(i) || (i & 0xffc003ff) == SET_FP) { // with more of the frame
			return BEFORE_FRAME;
		} else if (restores_link(i) || i == LOAD_LINK || i == SET_SP ||
			   (i & 0xffc003ff) == (SET_SP | 1 << 30)) {
			return FRAME_IS_BUILT;
		} else if (i == RET) {
			return AFTER_FRAME;
		} else if (is_indirect_jump(i)) {
			if (!$generated) // a tail call
				return BEFORE_FRAME;
			is_dead_end = true; // baseline code also leaves its frame to a builtin this way
		} else if (is_any_call(i)) {
			if ($generated || !follows_side_call(next))
				return FRAME_IS_BUILT;
		} else if (link_slot(i) >= 0) {
			if (!has_saved_link)
				found[RETURN_ADDRESS] = unsigned_address(*(u64 *)(sp + link_slot(i)));
			has_saved_link = true;
		} else if (link_slot(i ^ 0x01400000) >= 0 || i == 0xf90003fe) { // the store for that
			has_saved_link = true;
		} else if (is_branch(i)) {
			other_pc = target_of(i, pc);
			other_sp = sp;
		} else if (is_direct_jump(i)) {
			next = target_of(i, pc);
			is_dead_end = next <= pc && pc - next < 4096 && has_jumped_back && other_pc;
			has_jumped_back |= next <= pc;
		} else if ($generated && (i & 0x0a0003e0) == 0x080003a0) {
			return FRAME_IS_BUILT; // it uses [x29, #N]; builtins also do that to their caller's frame
		} else if ((i & 0x9f000000) == 0x10000000 && (target_of(i, pc) - pc < 32)) {
			is_dead_end = true; // it takes the address of a switch's table
		}
		sp += sp_change(i);
		previous = is_hint(i) ? previous : i;
		pc = next;
		if (is_dead_end) {
			if (!other_pc)
				break;
			pc = other_pc;
			sp = other_sp;
			other_pc = 0;
		}
	}
	return UNDECIDED;
}

// With a frame of its own, x30 is still the return address in that, or is from a call of its own.
function seems_frameless(struct frame *frame, pc) {
	link = link_register();
	return !$generated && link != return_address_of(frame) && link - pc + (1 << 14) > 1 << 15 &&
	       is_any_call(instruction_at(link - 4));
}

// If the frame is not the code's own, or is only partly there, this takes the step to the caller.
function leave_unless_frame_is_built(struct frame *frame, pc, sp, fp) {
	u64 found[2];
	closure = 0;
	if (sp == fp || is_filling_frame(pc, sp, fp)) {
		is_ending = restores_link(instruction_at(pc));
		if (!$generated && !is_ending && $interrupted && link_register() != return_address_of(frame)) {
			yield(pc: pc); // baseline code has a builtin fill in its frame
			caller(pc: link_register(), sp: fp, x1: %x1, x30: return_address_of(frame),
			       same_others: true, interrupted: true);
		}
		closure = is_ending ? frame->closure : %x1 ?? 0;
		found[RETURN_ADDRESS] = return_address_of(frame);
		found[CALLER_SP] = fp + FRAME_LINK_SIZE;
		fp = frame->caller;
	} else if ($generated && (is_regexp_frame(frame) ?? false)) {
		return;
	} else {
		answer = look_ahead(pc, sp, found);
		if (answer == FRAME_IS_BUILT || (answer == UNDECIDED && !seems_frameless(frame, pc)))
			return;
		// What the frame held is still there, below the stack pointer, unless that has been moved
		// past the arguments. Then the function has as good as returned.
		if (answer != AFTER_FRAME) {
			closure = %x1 ?? 0;
		} else if ($generated && instruction_at(pc) == RET && instruction_at(pc - 4) != POP_LINK) {
			hide();
			pc = 0;
		} else if ($generated) {
			closure = frame_at(sp - FRAME_LINK_SIZE)->closure ?? 0;
		}
	}
	if (pc)
		yield_without_frame(pc - !$interrupted, closure);
	caller(pc: found[RETURN_ADDRESS], sp: found[CALLER_SP], fp: fp, same_others: true);
}
