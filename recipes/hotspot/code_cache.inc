// From an address to the generated code that holds it.

// What a walk reads once about the code cache, as the indexes of an array. There are up to three heaps.
enum { LOW = 0, SIZE = 1, SEGMAP = 2, HEAP_1 = 0, HEAP_2 = 3, HEAP_3 = 6 };
enum { SEGMENT_SHIFT = 9, INTERPRETER_START, INTERPRETER_SIZE, CALL_STUB_RETURN, CODE_CACHE_WORDS };
enum { FREE_SEGMENT = 255 };

function read_heap(cache, at, struct CodeHeap *heap) {
    cache[at + LOW] = heap->low;
    cache[at + SIZE] = heap->high - heap->low;
    cache[at + SEGMAP] = (u64)heap->segmap;
    cache[SEGMENT_SHIFT] = heap->log2_segment_size;
}

struct ThreeHeaps { struct CodeHeap *first, *second, *third; };

function read_code_cache(cache) {
    heaps = *code_heaps;
    items = (struct ThreeHeaps *)heaps->items;
    read_heap(cache, HEAP_1, items->first);
    if (heaps->length > 1)
        read_heap(cache, HEAP_2, items->second);
    if (heaps->length > 2)
        read_heap(cache, HEAP_3, items->third);
    queue = *interpreter;
    cache[INTERPRETER_START] = queue->start;
    cache[INTERPRETER_SIZE] = queue->size;
    cache[CALL_STUB_RETURN] = *call_stub_return;
    return true;
}

function in_heap(cache, at, u64 pc) { return pc - cache[at + LOW] < cache[at + SIZE]; }
function in_code_cache(cache, pc) {
    return in_heap(cache, HEAP_1, pc) || in_heap(cache, HEAP_2, pc) || in_heap(cache, HEAP_3, pc);
}
function in_interpreter(cache, u64 pc) { return pc - cache[INTERPRETER_START] < cache[INTERPRETER_SIZE]; }

function is_nmethod(struct Block *b) { return b->header_size == NMETHOD_SIZE; }
function holds(struct Block *b, u64 pc) { return pc - blob_of(b) < (u64)b->size; }

// A heap's map has a byte for each segment, which says how far to go back towards the block's start. One
// hop is nearly always enough, and the header that it leads to shows that without another read.
function find_block(cache, u64 pc) {
    if (in_heap(cache, HEAP_1, pc)) {
        low = cache[HEAP_1 + LOW];
        segmap = cache[HEAP_1 + SEGMAP];
    } else if (in_heap(cache, HEAP_2, pc)) {
        low = cache[HEAP_2 + LOW];
        segmap = cache[HEAP_2 + SEGMAP];
    } else if (in_heap(cache, HEAP_3, pc)) {
        low = cache[HEAP_3 + LOW];
        segmap = cache[HEAP_3 + SEGMAP];
    } else {
        return (struct Block *)0;
    }
    segment = (pc - low) >> cache[SEGMENT_SHIFT];
    while ((hop = ((u8 *)segmap)[segment]) != FREE_SEGMENT) {
        segment -= hop;
        b = (struct Block *)(low + (segment << cache[SEGMENT_SHIFT]));
        if ((!hop || is_nmethod(b)) && b->used == 1 && holds(b, pc))
            return b;
        if (!hop)
            break;
    }
    return (struct Block *)0;
}
