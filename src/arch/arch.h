// arch/arch.h: everything that differs between CPUs, as one table of facts and operations for each.
//
// Code outside arch/ never asks which CPU it has. It takes the table of the file or thread at hand
// and uses that:
//
//	const struct arch *arch = object_arch(object);
//	uint64_t sp = registers.value[arch->sp];
//	arch->decode(&code, address, &instruction);
//
// Any host reads the files of any CPU. What only a live thread needs is in arch/host.h.
#pragma once

#include "arch/registers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct argument_assigner;
struct argument_location;
struct code;
struct code_references;
struct instruction;
struct operand_parser;
struct plt_section;
struct plt_stub;
struct value_shape;

// Reads all of those bytes of a thread's memory, or returns false.
typedef bool memory_reader(void *context, uint64_t address, void *out, size_t size);

// Registers are DWARF numbers throughout.
struct register_list {
	const uint8_t *numbers;
	uint8_t count;
};
#define REGISTER_LIST(...)                                                       \
	{                                                                        \
		(const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}) \
	}
#define REGISTER_NAMES(...)                                   \
	.register_names = (const char *const[]){__VA_ARGS__}, \
	.register_count = sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)

// What the dynamic linker puts in a slot of the GOT.
enum got_slot {
	GOT_OTHER,
	GOT_ADDRESS,
	GOT_TLS_OFFSET,
	GOT_TLS_DESCRIPTOR,
	GOT_TLS_MODULE,
	GOT_KINDS
};

// Go's own calling convention.
struct go_abi {
	struct register_list arguments;
	uint8_t float_count; // of registers for arguments
	uint8_t goroutine;   // points at the running runtime.g
};

// The code that a signal handler returns to, in a C library that gives it no CFI.
struct sigreturn_stub {
	const char *bytes;
	size_t size;
	int context_offset; // of the struct sigcontext, from sp
	bool pops;	    // a word, with its first byte
};

// How to know the few pieces of the C library that are left in no ordinary way.
struct library_stubs {
	const struct sigreturn_stub *sigreturns; // up to one without bytes
	const uint8_t *sigcontext_words;	 // for each register, its word in that struct
	const char *context_start; // the first bytes of glibc's __start_context; may be NULL
	// Whether the code is the end of clone(), into which both threads return. May be NULL.
	bool (*is_clone_tail)(const struct code *code);
};

struct arch {
	const char *name;
	uint16_t elf_machine;
	uint8_t word_size;

	uint8_t register_count;
	const char *const *register_names; // as tracefs spells them: "di", "r8", "x0"
	const uint8_t *pt_regs_words;	   // for each, its word in the kernel's struct pt_regs
	const uint8_t *perf_bits;	   // for each, its bit in perf's sample_regs_user
	uint8_t pc, sp, fp;
	uint8_t link; // where a call leaves its return address; NO_REGISTER if it pushes that
	// The bits of a return address that pointer authentication leaves alone; 0 if there is
	// none.
	uint64_t unsigned_bits;
	// How many bits of the register `number` another spelling of it means, or 0.
	unsigned (*register_bits)(const struct arch *arch, unsigned number, const char *name);
	bool (*is_vector_register)(const char *name);

	// The calling convention: see arch/convention.h.
	uint8_t entry_cfa_offset; // CFA - sp at a function's first instruction
	uint8_t red_zone;	  // how many bytes below sp a signal handler leaves alone
	struct register_list callee_saved, arguments, kernel_arguments;
	uint8_t result, result_high; // the second has the upper half of a value of two words
	bool returns_struct_address; // in `result`, for a result in memory
	bool has_regparm; // the kernel and static functions pass in registers, others on the stack
	bool system_calls_use_fp;
	const struct go_abi *go; // NULL if it is not known
	bool (*returns_through_argument)(const struct value_shape *result); // NULL if it never does
	struct argument_location (*pass_argument)(struct argument_assigner *assigner,
						  const struct value_shape *shape);

	// Dynamic linking.
	uint32_t relocations[GOT_KINDS]; // the type of relocation that fills each kind of slot
	// Thread-locals start this far above the thread pointer. With 0, they end where it points.
	uint8_t tls_gap;
	// How the C libraries lay out a thread, in the recipe language. It defines is_musl(),
	// module_blocks(), is_own_thread(id) and, if has_thread_keys, thread_key_value(key).
	const char *thread_recipe;
	bool has_thread_keys;
	struct plt_stub (*read_plt_stub)(const struct plt_section *plt, size_t offset);

	struct {
		uint32_t mmap, mremap, mprotect;
	} memory_calls; // their numbers as system calls

	// Machine code: see arch/instruction.h.
	const char *nop; // the bytes of the shortest one
	bool (*parse_operand)(struct operand_parser *parser);
	bool (*decode)(const struct code *code, uint64_t address, struct instruction *ret);
	// How many bytes at the start are the filler that linkers put between functions.
	size_t (*padding_length)(const struct code *code);
	// Appends each place in the code that may name `target`, without decoding all of it.
	void (*find_references)(const struct code *code, uint64_t target, bool may_be_absolute,
				struct code_references *out);
	// The target of the direct call that is the last thing in the code, or 0.
	uint64_t (*last_call_target)(const struct code *code);
	// A Go function that finds its stack too small has it moved, and starts again. Gives the
	// address after that check, which each call passes once, with its arguments as they came.
	uint64_t (*after_go_stack_check)(const struct code *function);
	const struct library_stubs *stubs;
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64;

const struct arch *arch_of_machine(uint16_t elf_machine); // NULL if it is none of these
const struct arch *arch_of_name(const char *name);	  // as uname and perf have it; or NULL
// Of a perf sample, by its mask of registers. NULL for 32-bit code on arm64.
const struct arch *arch_of_perf_sample(uint64_t mask, bool is_32_bit);
// BTF does not name its machine, but a kernel's types give it away.
const struct arch *arch_of_kernel_types(size_t pointer_size, bool has_user_pt_regs);

// Part of a register: %ah is {X86_64_AX, 8, 8}.
struct register_part {
	uint8_t number, shift, bits;
};

// Takes any spelling without the %: di, rdi, edi, dil, r8d, w3, lr. "di" is the whole register.
bool arch_find_register(const struct arch *arch, const char *name, struct register_part *ret);
int arch_callee_saved_index(const struct arch *arch, unsigned number); // or -1
// REGISTER_BIT of each that a call may change.
uint64_t arch_scratch_registers(const struct arch *arch);
enum got_slot arch_got_slot(const struct arch *arch, uint32_t relocation_type);

// What a function has to give back to its caller: the callee-saved registers, and then the link.
static inline unsigned arch_kept_count(const struct arch *arch)
{
	return arch->callee_saved.count + (arch->link != NO_REGISTER);
}

static inline unsigned arch_kept_register(const struct arch *arch, unsigned index)
{
	return index < arch->callee_saved.count ? arch->callee_saved.numbers[index] : arch->link;
}

static inline bool arch_is_callee_saved(const struct arch *arch, unsigned number)
{
	return arch_callee_saved_index(arch, number) >= 0;
}

// From the words of the kernel's struct pt_regs, whose order ptrace shares.
void registers_from_pt_regs(const struct arch *arch, const uint64_t *words, struct registers *ret);
// From a perf sample, which has a word for each bit of its mask, and no alignment.
void registers_from_perf(const struct arch *arch, uint64_t mask, const uint8_t *words, size_t count,
			 struct registers *ret);
