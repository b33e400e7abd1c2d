// Which inlined call a pc belongs to. This runs later, in user space.
//
// A method has a record for each call and each safepoint, and none for the code between them. The
// record with the next address will not do: past a jump or a return, it is of some unrelated call. So
// this follows the instructions from the pc, to the first record that they lead to.

enum { MAX_FOLLOWED = 512, MAX_BEFORE_TRAP = 32, MAX_FORKS = 3 };

// The first record at or after a pc. The last of all lies beyond the code.
function record_from(struct Block *b, u64 pc) {
    offset = (s64)(pc - code_begin(b));
    first = (struct PcDesc *)pc_descs(b);
    low = 0;
    for (high = (s64)(pc_descs_end(b) - (u64)first) / (s64)sizeof(struct PcDesc) - 1; low < high;) {
        middle = (low + high) / 2;
        if (first[middle].pc_offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return first + low;
}

function address_of(struct Block *b, struct PcDesc *record) { return code_begin(b) + record->pc_offset; }

// A check that has never failed branches to an "uncommon trap", whose record says where the check is.
function scope_of_trap(cache, struct Block *b, u64 pc) {
    record = record_from(b, pc + 1);
    end = address_of(b, record);
    for (i = 0; i < MAX_BEFORE_TRAP && pc < end && flow_of(pc) == GOES_ON; i++)
        pc += instruction_length(pc);
    stub = find_block(cache, pc == end ? call_target(pc) : 0);
    return stub && starts_with(blob_name(stub), "UncommonTrap") ? record->scope_offset : 0;
}

// The scope that the code leads to. Of the branches that could go either way, only the one with the
// number `taken` is taken, and forks[0] counts them.
function scope_ahead(cache, struct Block *b, u64 pc, taken, forks) {
    forks[0] = 0;
    start = pc;
    has_looped = false;
    record = record_from(b, pc);
    for (i = 0; i < MAX_FOLLOWED && pc < address_of(b, record); i++) {
        flow = flow_of(pc);
        next = pc + instruction_length(pc);
        target = flow == JUMPS || flow == BRANCHES ? jump_target(pc, next) : 0;
        if (flow == LEAVES || (flow == JUMPS && !holds(b, target)))
            return 0;
        if (flow == BRANCHES && target > pc && holds(b, target) && (scope = scope_of_trap(cache, b, target)))
            return scope;
        // The rest of a loop is nearer than what follows it.
        closes_loop = flow == BRANCHES && !has_looped && target <= start && holds(b, target);
        has_looped |= closes_loop;
        is_fork = flow == BRANCHES && target > pc && holds(b, target);
        forks[0] += is_fork;
        pc = flow == JUMPS || closes_loop || (is_fork && forks[0] == taken) ? target : next;
        if (pc != next)     // a record at a return address is of the call before it
            record = record_from(b, pc + (call_target(pc) > INDIRECT_CALL));
    }
    return i < MAX_FOLLOWED ? record->scope_offset : 0;
}

// A scope starts with the offset of its caller's, which is lower, and then its method.
function scope_field(struct Block *b, scope, index) {
    u64 cursor[1];
    cursor[0] = scopes(b) + scope;
    first = read_unsigned(cursor);
    return index ? read_unsigned(cursor) : first;
}

// The innermost call in `scope` that `other` is in too.
function common_scope(struct Block *b, s64 scope, s64 other) {
    while (scope && other) {
        outer = scope_field(b, scope, 0);
        others_outer = scope_field(b, other, 0);
        if (outer == others_outer && scope_field(b, scope, 1) == scope_field(b, other, 1))
            return scope;
        scope = outer >= others_outer ? outer : scope;
        other = others_outer >= outer ? others_outer : other;
    }
    return 0;
}

// The offset of a scope, or 0 if only the method is known. A call that lies beyond a fork may never
// be made, so only what the ways have in common counts.
function scope_at(cache, struct Block *b, u64 pc) {
    u64 forks[1];
    if (pc < code_begin(b) || pc_descs(b) == pc_descs_end(b))
        return 0;
    s64 scope = 0;
    for (taken = 0, count = 0; taken <= count && taken <= MAX_FORKS; taken++) {
        ahead = scope_ahead(cache, b, pc, taken, forks);
        scope = taken ? common_scope(b, scope, ahead) : ahead;
        count = taken ? count : forks[0];
    }
    return scope;
}
