// Lua's values, instructions and functions, the same way for each version.

const LUA_TSTRING = 4;
const LUA_TTABLE = 5;
const LUA_TFUNCTION = 6;
const LUA_TTHREAD = 8;
const LUA_CLOSURE_TAG = version == 501 ? LUA_TFUNCTION : 0x46;

function type_of(struct TValue *value) {
    return value->tt_ & 15;
}

function text_of(struct TString *string) {
    if (!string)
        return (char *)0;
    return version >= 505 && string->shrlen < 0 ? *(char **)string->contents :
                                                  (char *)string->contents;
}

// Instructions

function opcode(u32 i) {
    return version >= 504 ? i & 0x7f : i & 0x3f;
}

function arg_a(u32 i) {
    return (int)(version >= 504 ? i >> 7 & 0xff : i >> 6 & 0xff);
}

function arg_b(u32 i) {
    return (int)(version >= 504 ? i >> 16 & 0xff : i >> 23);
}

function arg_c(u32 i) {
    return (int)(version >= 504 ? i >> 24 : i >> 14 & 0x1ff);
}

function arg_bx(u32 i) {
    return (int)(version >= 504 ? i >> 15 : i >> 14);
}

function jump_offset(u32 i) {
    return version >= 504 ? (int)(i >> 7) - 0xffffff : arg_bx(i) - 0x1ffff;
}

function is_call(u32 i) {
    return opcode(i) == OP_CALL || opcode(i) == OP_TAILCALL;
}

function fits_code(struct Proto *p, u32 *pc) {
    return (u64)pc - (u64)p->code <= 4 * (u64)p->sizecode;
}

function follows_instruction(struct Proto *p, u64 pc) {
    return pc - 1 - (u64)p->code < 4 * (u64)p->sizecode;
}

// Lines

struct four_words {
    u64 at[4];
};

// Of the first `count` signed bytes in a word.
function sum_of_bytes(u64 word, count) {
    if (count < 8)
        word &= (1UL << 8 * count) - 1;
    word ^= 0x8080808080808080;
    word = (word & 0x00ff00ff00ff00ff) + (word >> 8 & 0x00ff00ff00ff00ff);
    return (long)(word * 0x0001000100010001 >> 48) - 8 * 128;
}

// From 5.4, Lua keeps a change of line for each instruction, and a whole line every 128 or so.
function line_at(struct Proto *p, pc) {
    if (!p->lineinfo)
        return 0;
    if (version < 504) {
        return p->lineinfo[pc];
    } else {
        let from = 0;
        let line = p->linedefined;
        for (let i = pc < 128 ? 0 : pc / 128 - 1; i < p->sizeabslineinfo; i++) {
            let whole = &p->abslineinfo[i];
            if (whole->pc > pc)
                break;
            from = whole->pc + 1;
            line = whole->line;
        }
        for (; from <= pc; from += 32) {
            let changes = (struct four_words *)(p->lineinfo + from);
            let left = pc + 1 - from;
            line += sum_of_bytes(changes->at[0], left) +
                    (left > 8 ? sum_of_bytes(changes->at[1], left - 8) : 0) +
                    (left > 16 ? sum_of_bytes(changes->at[2], left - 16) : 0) +
                    (left > 24 ? sum_of_bytes(changes->at[3], left - 24) : 0);
        }
        return line;
    }
}

// Files

const LONGEST_QUOTE = 45;

// The top bit of the lowest zero byte is the lowest one set.
function zero_bytes(u64 word) {
    return (word - 0x0101010101010101) & ~word & 0x8080808080808080;
}

function quoted_length(char *source) {
    for (let length = 0; length < LONGEST_QUOTE; length += 8) {
        let word = *(u64 *)(source + length);
        let ends = zero_bytes(word) | zero_bytes(word ^ 0x0a0a0a0a0a0a0a0a);
        if (ends) {
            length += ((ends & -ends) >> 7) * 0x0001020304050607 >> 56;
            return length < LONGEST_QUOTE ? length : LONGEST_QUOTE;
        }
    }
    return LONGEST_QUOTE;
}

// A path is kept whole. A chunk that was loaded from a string is quoted as Lua does it.
function chunk_name(struct Proto *p) {
    let source = text_of(p->source);
    if (!source)
        return "?";
    let kind = *source;
    if (kind == '@' || kind == '=')
        return source + 1;
    let length = quoted_length(source);
    return concat("[string \"", utf8(source, length),
                  length == LONGEST_QUOTE || source[length] ? "...\"]" : "\"]");
}
