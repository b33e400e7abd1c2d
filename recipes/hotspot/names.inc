// Names, lines and inlined calls. All but class_identity() runs later, in user space.

// Tells a class from one that is loaded at its addresses after it has gone.
function class_identity(struct ConstantPool *pool) {
    klass = pool->pool_holder;
    return (u64)klass->name ^ klass->class_loader_data << 16 ^ klass->trace_id >> 16 ^
           (u64)pool->length << 48;
}

// A class that has been unloaded can still look whole, after malloc has taken its names back.
function check_symbol(struct Symbol *symbol) {
    for (i = 0; i < symbol->length || !i; i++)
        if ((u8)symbol->body[i] < ' ' || !symbol->length)
            fail();
}

function symbol_text(struct Symbol *symbol) {
    check_symbol(symbol);
    return utf8(symbol->body, symbol->length);
}

// "com/shop/Till$$Lambda$14+0x0000000800c01000" is shown as "com.shop.Till$$Lambda", since the number
// and the address differ from run to run.
function class_name(struct Symbol *symbol) {
    check_symbol(symbol);
    text = (char *)symbol->body;
    start = 0;
    for (i = 0; i < symbol->length; i++) {
        let rest = symbol->length - i;
        if (rest >= 3 && starts_with(text + i, "+0x"))
            break;
        if (rest >= 10 && starts_with(text + i, "$$Lambda$") && (u8)(text[i + 9] - '0') < 10) {
            i += 8;
            break;
        }
        if (text[i] == '/') {
            append(utf8(text + start, i - start), ".");
            start = i + 1;
        }
    }
    return utf8(text + start, i - start);
}

// Reads an UNSIGNED5: up to five bytes that weigh 1, 64, 4096 and so on, of which the last is below
// 192. From JDK 20 each is stored plus 1.
function read_unsigned(cursor) {
    value = 0;
    for (shift = 0; shift <= 24; shift += 6) {
        byte = *(u8 *)cursor[0];
        cursor[0] += 1;
        value += (byte - (version >= 20)) << shift;
        if (byte < 192)
            break;
    }
    return (u32)value;
}

function read_signed(cursor) {
    zigzag = read_unsigned(cursor);
    return zigzag >> 1 ^ -(zigzag & 1);
}

// The table holds steps of the bytecode index and of the line, in no order. A small pair is one byte.
function line_at(struct ConstMethod *method, s64 wanted) {
    u64 cursor[1];
    cursor[0] = (u64)method->code + method->code_size;
    bci = line = best_line = 0;
    best_bci = -1;
    while ((method->flags & HAS_LINE_NUMBERS) && (byte = *(u8 *)cursor[0])) {
        cursor[0] += 1;
        bci += byte == 255 ? read_signed(cursor) : byte >> 3;
        line += byte == 255 ? read_signed(cursor) : byte & 7;
        if (bci == wanted)
            return line;
        if (bci < wanted && bci >= best_bci) {
            best_bci = bci;
            best_line = line;
        }
    }
    return best_line;
}

enum { NO_BCI = -1 };

function yield_method(struct Method *method, s64 bci) {
    code = method->const_method;
    pool = code->constants;
    if (code->name_index >= pool->length)
        fail();
    file = source_file_index(pool->pool_holder);
    yield(name: concat(class_name(pool->pool_holder->name), ".",
                       symbol_text(pool->symbols[code->name_index])),
          file: file ? symbol_text(own_pool(pool->pool_holder)->symbols[file]) : "",
          line: line_at(code, bci), start: line_at(code, 0));
}

function describe_interpreted(struct Method *method, u64 bcp, u64 identity) {
    code = method->const_method;
    if (class_identity(code->constants) != identity)
        fail();
    bci = bcp - (u64)code->code;
    yield_method(method, bci < code->code_size ? (s64)bci : NO_BCI);
}

// A pc in the nmethod's header stands for the method as a whole.
function describe_compiled(u64 pc, compile_id) {
    u64 cache[CODE_CACHE_WORDS];
    read_code_cache(cache);
    b = find_block(cache, pc);
    if (!is_nmethod(b) || b->compile_id != compile_id || !b->method)
        fail();
    scope = scope_at(cache, b, pc) ?? 0;
    if (!scope)
        yield_method(b->method, NO_BCI);
    while (scope) {
        u64 cursor[1];
        cursor[0] = scopes(b) + scope;
        outer = read_unsigned(cursor);
        method = ((struct Method **)metadata(b))[read_unsigned(cursor) - 1];
        if (outer >= scope || (!outer && method != b->method))
            fail();
        bci = read_unsigned(cursor) - 1;
        yield_method(method, bci < 0 ? 0 : bci);    // -1 is the locking of a synchronized method
        scope = outer;
    }
}

// An adapter's name may go on with a signature, and a numbered group's with its number.
function describe_stub(char *name) {
    for (length = 0; name[length] && name[length] != '('; length++) {}
    yield(name: concat("[", utf8(name, length - (length && name[length - 1] == ' ')), "]"), native: true);
}
