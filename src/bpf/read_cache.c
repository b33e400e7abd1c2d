#include "bpf/read_cache.h"

enum { R0, R1, R2, R3, R4, R5, STATE };
// In the functions.
enum { CACHE = BPF_REG_6, DESTINATION, ADDRESS, SIZE };
enum { WORD = 8, LOWEST_ADDRESS = 4096 };

// A cache is a tag for each block, which is the block's address, then the blocks, then spare bytes.
static int data_at(struct read_cache cache)
{
	return cache.blocks * WORD;
}

static int data_size(struct read_cache cache)
{
	return cache.blocks * cache.block_size;
}

// An empty block is tagged with an address that belongs in another.
void read_cache_empty(struct bpf_asm *a, struct read_cache cache)
{
	for (int i = 0; i < cache.blocks; i++)
		asm_store_constant(a, WORD, STATE, cache.at + i * WORD, i ? 0 : cache.block_size);
}

// dst = base + the offset of the address's tag.
static void point_at_tag(struct cached_reads *reads, int dst, int address, int base)
{
	asm_move(reads->a, dst, address);
	asm_alu_constant(reads->a, BPF_RSH, dst, __builtin_ctz(reads->cache.block_size / WORD));
	asm_alu_constant(reads->a, BPF_AND, dst, (reads->cache.blocks - 1) * WORD);
	asm_alu(reads->a, BPF_ADD, dst, base);
}

void cached_reads_begin(struct cached_reads *reads)
{
	reads->read_value = asm_label(reads->a);
	reads->read_text = asm_label(reads->a);
	reads->read_string = asm_label(reads->a);
}

void cached_load(struct cached_reads *reads, unsigned size, bpf_label failed)
{
	struct bpf_asm *a = reads->a;
	struct read_cache cache = reads->cache;
	struct missed_load miss = {asm_label(a), asm_label(a), failed, size};
	vec_push(&reads->misses, miss);
	point_at_tag(reads, R1, R3, STATE);
	asm_load(a, WORD, R1, R1, cache.at);
	asm_move(a, R0, R3);
	asm_alu(a, BPF_SUB, R0, R1);
	asm_jump_if_constant(a, R0, BPF_JGT, cache.block_size - (int)size, miss.missed);
	asm_alu_constant(a, BPF_AND, R3, data_size(cache) - 1);
	asm_alu(a, BPF_ADD, R3, STATE);
	asm_load(a, size, R0, R3, cache.at + data_at(cache));
	asm_bind(a, miss.loaded);
}

static void call(struct cached_reads *reads, bpf_label function)
{
	asm_address(reads->a, R1, STATE, reads->cache.at);
	asm_call_function(reads->a, function);
}

void cached_copy_text(struct cached_reads *reads)
{
	call(reads, reads->read_text);
}

void cached_copy_string(struct cached_reads *reads)
{
	call(reads, reads->read_string);
}

static void read_user(struct cached_reads *reads)
{
	asm_call(reads->a, reads->sleepable ? BPF_FUNC_copy_from_user : BPF_FUNC_probe_read_user);
}

// The arguments are the cache, a destination, an address and a size. Gives the label at which the
// function fails. NULL is refused here because a read that faults takes eight times as long.
static bpf_label begin_function(struct cached_reads *reads, bpf_label function, uint32_t most,
				uint32_t room)
{
	struct bpf_asm *a = reads->a;
	bpf_label failed = asm_label(a), begun = asm_label(a);
	asm_global_function(
		a, function,
		(uint32_t)READ_CACHE_WORDS(reads->cache.blocks, reads->cache.block_size) * WORD,
		room);
	for (int i = 0; i < 4; i++)
		asm_move(a, CACHE + i, R1 + i);
	asm_jump_if_constant(a, CACHE, BPF_JEQ, 0, failed);
	asm_jump_if_constant(a, DESTINATION, BPF_JEQ, 0, failed);
	asm_jump_if_constant(a, SIZE, BPF_JGT, (int32_t)most, failed);
	asm_jump_if_constant(a, ADDRESS, BPF_JGE, LOWEST_ADDRESS, begun);
	asm_jump_if_constant(a, SIZE, BPF_JEQ, 0, begun);
	asm_bind(a, failed);
	asm_return(a, -1);
	asm_bind(a, begun);
	return failed;
}

// Points r1 at the cache's copy of ADDRESS.
static void bring_in_block(struct cached_reads *reads, bpf_label failed)
{
	struct bpf_asm *a = reads->a;
	struct read_cache cache = reads->cache;
	bpf_label present = asm_label(a);
	asm_move(a, R3, ADDRESS);
	asm_alu_constant(a, BPF_AND, R3, -cache.block_size);
	point_at_tag(reads, R1, ADDRESS, CACHE);
	asm_load(a, WORD, R0, R1, 0);
	asm_jump_if(a, R0, BPF_JEQ, R3, present);
	asm_store(a, WORD, R1, 0, R3);
	asm_move(a, R1, ADDRESS);
	asm_alu_constant(a, BPF_AND, R1, data_size(cache) - cache.block_size);
	asm_alu(a, BPF_ADD, R1, CACHE);
	asm_alu_constant(a, BPF_ADD, R1, data_at(cache));
	asm_set(a, R2, cache.block_size);
	read_user(reads);
	asm_jump_if_constant(a, R0, BPF_JEQ, 0, present);
	point_at_tag(reads, R1, ADDRESS, CACHE);
	asm_address(a, R0, ADDRESS, 2 * cache.block_size);
	asm_store(a, WORD, R1, 0, R0);
	asm_jump(a, failed);
	asm_bind(a, present);
	asm_move(a, R1, ADDRESS);
	asm_alu_constant(a, BPF_AND, R1, data_size(cache) - 1);
	asm_alu(a, BPF_ADD, R1, CACHE);
}

static void jump_if_past_block(struct cached_reads *reads, int size, bpf_label target)
{
	asm_move(reads->a, R2, ADDRESS);
	asm_alu_constant(reads->a, BPF_AND, R2, reads->cache.block_size - 1);
	asm_alu(reads->a, BPF_ADD, R2, size);
	asm_jump_if_constant(reads->a, R2, BPF_JGT, reads->cache.block_size, target);
}

// r0 = the word that was copied.
static void copy_word(struct cached_reads *reads, int offset)
{
	asm_load(reads->a, WORD, R0, R1, data_at(reads->cache) + offset);
	asm_store(reads->a, WORD, DESTINATION, offset, R0);
}

static void pass_arguments_on(struct bpf_asm *a, int extra_size)
{
	asm_move(a, R1, DESTINATION);
	asm_address(a, R2, SIZE, extra_size);
	asm_move(a, R3, ADDRESS);
}

// What is longer than `longest`, or lies in two blocks, is a read of its own.
static void define_copy(struct cached_reads *reads, bpf_label function, uint32_t most, int longest)
{
	struct bpf_asm *a = reads->a;
	bpf_label on_its_own = asm_label(a), copied = asm_label(a);
	bpf_label failed = begin_function(reads, function, most, most);
	asm_jump_if_constant(a, SIZE, BPF_JEQ, 0, copied);
	asm_jump_if_constant(a, SIZE, BPF_JGT, longest, on_its_own);
	jump_if_past_block(reads, SIZE, on_its_own);
	bring_in_block(reads, failed);
	for (int i = 0; i < longest; i += WORD) {
		copy_word(reads, i);
		if (i + WORD < longest)
			asm_jump_if_constant(a, SIZE, BPF_JLE, i + WORD, copied);
	}
	asm_bind(a, copied);
	asm_return(a, 0);
	asm_bind(a, on_its_own);
	pass_arguments_on(a, 0);
	read_user(reads);
	asm_exit(a);
}

// Looks for the NUL a word at a time: (word - 0x01...) & ~word has the top bit of its byte set, and
// none below that.
static void define_copy_string(struct cached_reads *reads)
{
	struct bpf_asm *a = reads->a;
	bpf_label on_its_own = asm_label(a), found = asm_label(a);
	bring_in_block(reads, begin_function(reads, reads->read_string, FETCH_MAX_TEXT,
					     FETCH_MAX_TEXT + 1));
	asm_set(a, R4, 0x0101010101010101);
	asm_set(a, R5, (int64_t)0x8080808080808080);
	for (int i = 0; i < READ_CACHE_SPARE; i += WORD) {
		copy_word(reads, i);
		asm_move(a, R2, R0);
		asm_alu(a, BPF_SUB, R2, R4);
		asm_alu_constant(a, BPF_XOR, R0, -1);
		asm_alu(a, BPF_AND, R2, R0);
		asm_alu(a, BPF_AND, R2, R5);
		asm_set(a, R3, i + 1);
		asm_jump_if_constant(a, R2, BPF_JNE, 0, found);
	}
	asm_bind(a, on_its_own);
	pass_arguments_on(a, 1);
	asm_call(a, BPF_FUNC_probe_read_user_str);
	asm_exit(a);

	asm_bind(a, found);
	asm_set(a, R0, 0);
	asm_alu(a, BPF_SUB, R0, R2);
	asm_alu(a, BPF_AND, R0,
		R2); // the lowest bit, which the product turns into its byte's index
	asm_alu_constant(a, BPF_RSH, R0, 7);
	asm_set(a, R2, 0x0001020304050607);
	asm_alu(a, BPF_MUL, R0, R2);
	asm_alu_constant(a, BPF_RSH, R0, 56);
	asm_alu(a, BPF_ADD, R0, R3);
	asm_jump_if(a, R0, BPF_JGT, SIZE, on_its_own);
	jump_if_past_block(reads, R0, on_its_own);
	asm_exit(a);
}

void cached_reads_end(struct cached_reads *reads)
{
	struct bpf_asm *a = reads->a;
	int value = (int)offsetof(struct fetch_state, value);
	vec_for_each(miss, &reads->misses) {
		asm_bind(a, miss->missed);
		asm_address(a, R2, STATE, value);
		asm_set(a, R4, miss->size);
		call(reads, reads->read_value);
		asm_jump_if_constant(a, R0, BPF_JNE, 0, miss->failed);
		asm_load(a, miss->size, R0, STATE, value);
		asm_jump(a, miss->loaded);
	}
	vec_drop(&reads->misses);
	define_copy(reads, reads->read_value, WORD, WORD);
	define_copy(reads, reads->read_text, FETCH_MAX_TEXT, READ_CACHE_SPARE);
	define_copy_string(reads);
}
