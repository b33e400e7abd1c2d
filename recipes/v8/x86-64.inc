// What depends on the CPU: V8's registers, and how to tell whether code has its frame yet.
//
// Many builtins never make a frame, and a function is without one at its start and at its end. The
// frame pointer is the caller's then, and following it would skip that caller. Nothing records
// where this is so, but the instructions that come next show it: `push rbp` and `ret` are reached
// only without a frame, and `call` and `leave` only with one.

const CODE_ALIGNMENT = 32;
const EXIT_SIZE = 4;
const REGEXP_LINK_SIZE = FRAME_LINK_SIZE;

function root_register() { return %r13; }
function return_address_of(struct frame *frame) { return frame->return_address; }
function regexp_subject(struct frame *frame) { return frame->marker; }

// It points 128 bytes into the isolate, whose stack guard is near the start and points back.
function is_isolate(root) { return *(u64 *)(root - 128 + 8) == root - 128; }

struct saved_registers size 56 {
	@0 u64 rbx; @8 u64 r15; @16 u64 r14; @24 u64 r13; @32 u64 r12;
};

function leave_entry_frame(struct frame *frame, fp) {
	saved = (struct saved_registers *)(fp - sizeof(struct saved_registers));
	caller(pc: frame->return_address, sp: fp + FRAME_LINK_SIZE, fp: frame->caller,
	       rbx: saved->rbx, r12: saved->r12, r13: saved->r13, r14: saved->r14, r15: saved->r15);
}

// The interpreter calls the first bytecode's handler, and each jumps to the next. After that call it
// loads the bytecode and its place again.
struct interpreter_return size 8 { @0 u64 code; };
function returns_to_interpreter(address) {
	return ((struct interpreter_return *)address)->code == 0xdc4d8b44e0658b4c;
}

function return_address_of_handler(sp) { return *(u64 *)sp; }

function is_in_bytecode_handler(struct frame *frame, sp) {
	return frame->marker & 1 && may_be_interpreted(frame) && sp < (u64)frame &&
	       (u32)return_address_of_handler(sp) > 1 &&
	       returns_to_interpreter(return_address_of_handler(sp));
}

// The frame has the place of the last call, and a register has the current one. 0 if it has not.
function place_of_handler(struct frame *frame) {
	return %r12 == frame->bytecode && %r9 + 1 - BYTECODE_START < length_of(%r12) ? %r9 : 0;
}

function is_between(number, first, last) { return (u64)(number - first) <= last - first; }

// Code with no frame may still call the write barrier, and then pops what it saved or jumps back.
function follows_side_call(address) {
	bytes = *(u16 *)address ?? 0;
	first = (u8)bytes == 0x41 ? bytes >> 8 : (u8)bytes;
	return is_between(first, 0x58, 0x5f) || first == 0xe9 || first == 0xeb;
}

function follows_call(address) {
	before = *(u64 *)(address - 8);
	return (u8)(before >> 24) == 0xe8 || (before >> 48 & 0xf8ff) == 0xd0ff ||
	       (before >> 40 & 0xb8ff) == 0x10ff || (before >> 32 & 0xffff) == 0x54ff ||
	       (before >> 16 & 0x78ff) == 0x10ff || (before >> 8 & 0xffff) == 0x94ff;
}

// Where a conditional branch with a long reach at this address leads; 0 if there is none.
function branch_target(address) {
	return (*(u16 *)address & 0xf0ff) == 0x800f ? address + 6 + *(s32 *)(address + 2) : 0;
}

// Baseline code loads its bytecode, and calls a builtin that makes its frame.
function is_baseline_prologue(call) {
	return *(u16 *)(call - 10) == 0xbc49 && type_of(*(u64 *)(call - 8)) == BYTECODE_TYPE;
}

// Takes an instruction's first eight bytes, and returns its length. The parts are its REX prefix,
// its opcode (plus 0x100 if that takes more than a byte) and the bytes that follow.
enum { REX, OPCODE, OPERANDS, HAS_MODRM };
function decode(u64 bytes, parts) {
	length = 1;
	word = 4;
	for (op = bytes & 255; op == 0x66 || (op & 0xfc) == 0xf0 || op == 0x3e; op = bytes & 255) {
		word = op == 0x66 ? 2 : word;
		bytes >>= 8;
		length++;
	}
	rex = 0;
	if (op >> 4 == 4) {
		rex = op;
		bytes >>= 8;
		op = bytes & 255;
		length++;
	}
	bytes >>= 8;
	immediate = 0;
	has_modrm = true;
	if (op == 0x0f || op == 0xc4 || op == 0xc5) {
		next = bytes & 255;
		table = op == 0xc4 ? next & 31 : op == 0xc5 ? 1 : next == 0x38 ? 2 : next == 0x3a ? 3 : 1;
		skipped = op == 0xc4 ? 2 : op == 0xc5 || table > 1;
		rex = op == 0xc4 ? ~next >> 5 & 1 : rex;
		op = bytes >> 8 * skipped & 255;
		bytes >>= 8 * skipped + 8;
		length += skipped + 1;
		if (table > 1) {
			immediate = table == 3;
			op = 0;
		} else if (op >> 4 == 8) {
			immediate = 4;
			has_modrm = false;
		} else {
			immediate = op >> 2 == 0x70 >> 2 || op == 0xa4 || op == 0xac || op == 0xba ||
				    op == 0xc2 || is_between(op, 0xc4, 0xc6);
			has_modrm = op != 0x0b && op != 0x77 && op != 0xa2 && op >> 3 != 0xc8 >> 3;
		}
		op += 0x100;
	} else if (op < 0x40) {
		has_modrm = (op & 7) < 4;
		immediate = (op & 7) == 4 ? 1 : (op & 7) == 5 ? word : 0;
	} else {
		// Each mask has a bit for each of 64 opcodes.
		has_modrm = (op < 0x80 ? 0x00000a0800000000 :
			     op < 0xc0 ? 0x000000000000ffff : 0xc0c00000ff0f00c3) >> op & 1;
		if ((op < 0x80 ? 0xffff0c0000000000 :
		     op < 0xc0 ? 0x00ff010000000009 : 0x0000080000000043) >> op & 1)
			immediate = 1;
		else if ((op < 0x80 ? 0x0000030000000000 :
			  op < 0xc0 ? 0xff00020000000002 : 0x0000030000000080) >> op & 1)
			immediate = op >> 3 == 0xb8 >> 3 && rex & 8 ? 8 : word;
		else if (op >> 2 == 0xa0 >> 2)
			immediate = 8;
		else if (op >> 1 == 0xf6 >> 1 && !(bytes & 0x30))
			immediate = op & 1 ? word : 1;
	}
	if (has_modrm) {
		mode = bytes >> 6 & 3;
		has_index = mode != 3 && (bytes & 7) == 4;
		base = (has_index ? bytes >> 8 : bytes) & 7;
		length += 1 + has_index + (mode == 1 ? 1 : mode == 2 || (!mode && base == 5) ? 4 : 0);
	}
	parts[REX] = rex;
	parts[OPCODE] = op;
	parts[OPERANDS] = bytes;
	parts[HAS_MODRM] = has_modrm;
	return length + immediate;
}

// Instructions number the first eight registers otherwise than DWARF does.
function register_numbered(number) {
	return register((u64)number < 8 ? 0x54673120 >> 4 * number & 15 : number);
}

enum { FRAME_IS_BUILT, BEFORE_FRAME, AFTER_FRAME, UNDECIDED };
enum { RETURN_ADDRESS, CALLER_SP, RETURN_ADDRESS_HAS_MOVED };
enum { LOOK_AHEAD_IN_BUILTIN = 96, LOOK_AHEAD_IN_FUNCTION = 24 };

// Follows the code from pc until it shows whether it has a frame, and if not, fills in `found`.
// Code that shifts arguments pops its return address, and pushes it again.
function look_ahead(pc, sp, found) {
	u64 parts[4];
	first_sp = sp;
	pushed = popped = -1; // registers
	pushed_at = 0;
	other_pc = other_sp = 0; // the last branch that was not taken
	has_jumped_back = false;
	answer = UNDECIDED;
	for (left = $generated ? LOOK_AHEAD_IN_FUNCTION : LOOK_AHEAD_IN_BUILTIN; left; left--) {
		here = pc;
		pc += decode(*(u64 *)pc ?? 0xcc, parts); // its page may be on its way in
		op = parts[OPCODE];
		rex = parts[REX];
		modrm = parts[OPERANDS] & 255;
		is_dead_end = op == 0xcc || op == 0x10b;
		if (op >> 4 == 5) { // push or pop
			number = (op & 7) | (rex & 1) << 3;
			if (number == 5) {
				answer = op == 0x55 ? BEFORE_FRAME : FRAME_IS_BUILT;
				break;
			} else if (op < 0x58) {
				pushed = number;
				sp -= 8;
				pushed_at = sp;
			} else {
				if (popped < 0 && sp >= first_sp && sp != pushed_at)
					popped = number;
				sp += 8;
			}
		} else if (op == 0x68 || op == 0x6a || (op == 0xff && (modrm & 0x38) == 0x30)) {
			sp -= 8;
		} else if (op == 0xc2 || op == 0xc3) {
			answer = AFTER_FRAME;
			break;
		} else if (op == 0xe8 || (op == 0xff && (modrm & 0x38) == 0x10)) { // call
			if ($generated && (is_baseline_prologue(here) ?? false)) {
				answer = BEFORE_FRAME;
				break;
			}
			if ($generated || !follows_side_call(pc))
				return FRAME_IS_BUILT;
		} else if (op >> 4 == 7 || op >> 4 == 0x18) {
			other_pc = pc + (op < 0x100 ? (s8)modrm : (s32)parts[OPERANDS]);
			other_sp = sp;
		} else if (op == 0xe9 || op == 0xeb) {
			distance = op == 0xeb ? (s8)modrm : (s32)parts[OPERANDS];
			is_dead_end = distance < 0 && distance > -4096 && has_jumped_back && other_pc;
			has_jumped_back |= distance < 0;
			pc += distance;
		} else if (op == 0xff && (modrm & 0x38) == 0x20) { // a tail call, or else a switch
			answer = rex & 1 && (modrm & 7) != 5 ? UNDECIDED : BEFORE_FRAME;
			break;
		} else if (op == 0xc9 || (op == 0x8b && rex == 0x48 && modrm == 0xe5) ||
			   (op == 0x89 && rex == 0x48 && modrm == 0xec) ||
			   (op == 0x8b && rex == 0x48 && modrm == 0x6d)) {
			return FRAME_IS_BUILT; // it restores rsp or rbp from the frame
		} else if (rex == 0x48 && ((op == 0x89 && modrm == 0xe5) || (op == 0x8b && modrm == 0xec))) {
			sp += 8; // mov rbp, rsp
			answer = BEFORE_FRAME;
			break;
		} else if ($generated && parts[HAS_MODRM] && !(rex & 1) &&
			   ((modrm & 0xc7) == 0x45 || (modrm & 0xc7) == 0x85)) {
			return FRAME_IS_BUILT; // builtins also use their caller's frame
		} else if (rex == 0x48 && (op == 0x83 || op == 0x81) && (modrm == 0xc4 || modrm == 0xec)) {
			amount = op == 0x83 ? (s8)(parts[OPERANDS] >> 8) : (s32)(parts[OPERANDS] >> 8);
			sp += modrm == 0xc4 ? amount : -amount;
		} else if (op == 0x8d && rex == 0x4c && modrm == 0x15) {
			is_dead_end = other_pc != 0; // it takes the address of a switch's table
		}
		if (is_dead_end) {
			if (!other_pc)
				break;
			pc = other_pc;
			sp = other_sp;
			other_pc = 0;
		}
	}
	if (answer == UNDECIDED && $generated)
		return FRAME_IS_BUILT;
	found[RETURN_ADDRESS_HAS_MOVED] = sp == pushed_at && pushed != popped;
	// A tail call may move the return address at any point, so a few places are tried in turn.
	// Without a frame they hold live values, and no return address of an earlier call.
	for (attempt = sp > first_sp && sp != pushed_at && answer != UNDECIDED ? 0 : 1;
	     attempt < (answer == UNDECIDED ? 2 : 8); attempt++) {
		slot = !attempt ? sp : attempt < 3 ? first_sp : first_sp + 8 * (attempt - 2);
		address = (attempt == 2 ? register_numbered(pushed) : *(u64 *)slot) ?? 0;
		if (address >> 47 == 0 && (u32)address > 1 && (follows_call(address) ?? false)) {
			found[RETURN_ADDRESS] = address;
			found[CALLER_SP] = attempt == 2 ? slot : slot + 8;
			break;
		}
	}
	return answer;
}

// If the frame is not the code's own, or is only partly there, this takes the step to the caller.
function leave_unless_frame_is_built(struct frame *frame, pc, sp, fp) {
	u64 found[3];
	closure = 0;
	if (sp == fp || (sp == fp - 8 && frame->marker & 1)) {
		is_ending = (*(u8 *)pc ?? 0) == 0x5d;
		closure = is_ending ? frame->closure : %rdi ?? 0;
		found[RETURN_ADDRESS] = frame->return_address;
		found[CALLER_SP] = fp + FRAME_LINK_SIZE;
		fp = frame->caller;
	} else if ($generated && (is_regexp_frame(frame) ?? false)) {
		return;
	} else {
		answer = look_ahead(pc, sp, found);
		if (answer == FRAME_IS_BUILT)
			return;
		if (!found[RETURN_ADDRESS]) {
			if (answer == UNDECIDED)
				return;
			yield(pc: pc, name: "[V8 stub]");
			incomplete("caller of frameless code not found");
		}
		// What the frame held is still there, below the stack pointer, unless that has been
		// moved past extra arguments. Then the function has as good as returned.
		if (answer == BEFORE_FRAME) {
			closure = %rdi ?? 0;
		} else if ($generated && (found[RETURN_ADDRESS_HAS_MOVED] ||
					  (*(u32 *)(pc - 2) & 0xfff8ff) == 0xc35041)) {
			hide();
			pc = 0;
		} else if ($generated) {
			closure = frame_at(sp - 8)->closure ?? 0;
		}
	}
	if (pc)
		yield_without_frame(pc - !$interrupted, closure);
	caller(pc: found[RETURN_ADDRESS], sp: found[CALLER_SP], fp: fp, same_others: true);
}
