// Single-steps tests/programs/variables.c, and reads every variable of every frame at every
// instruction. The frames come from watching the calls, not from the stack walker.
#include "base/map.h"
#include "binary/debuginfo/provider.h"
#include "binary/symbols/symbols.h"
#include "compile.h"
#include "lang/codegen/location.h"
#include "lang/fetch/interpret.h"
#include "unit.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { MAX_FRAMES = 32, MAX_CALL_LENGTH = 8 };

struct probe_binary {
	const char *build;
	struct object *object;
	struct debuginfo *dwarf, *index;
	pid_t pid;
	int memory;
	uint64_t bias, ticket_address;
	// The stack is at the end of these, innermost first.
	struct fetch_frame frames[MAX_FRAMES];
	uint64_t tickets[MAX_FRAMES];
	size_t top;
	struct map programs;  // by variable and offset
	struct interner seen; // "function.name", and then where it was readable
	unsigned wrong;
};

static bool read_memory(void *context, uint64_t address, bool in_kernel, void *out, size_t size)
{
	return !in_kernel && pread(((struct probe_binary *)context)->memory, out, size,
				   (off_t)address) == (ssize_t)size;
}

static uint64_t read_word(struct probe_binary *s, uint64_t address)
{
	uint64_t word = 0;
	assert_true(read_memory(s, address, false, &word, object_arch(s->object)->word_size));
	return word;
}

static void compile(const struct location_context *context, const struct variable *variable,
		    struct location_part part, struct fetch_program *ret)
{
	AUTO(emitter) struct emitter emitter = {0};
	fetch_slot slot = emit_take_slot(&emitter);
	fetch_label fail = emit_new_label(&emitter);
	const struct type *type = type_resolve(variable->type);
	if (type->kind == TYPE_ARRAY) {
		int64_t size = (int64_t)type_size(type->target); // the last element stands for all
		location_emit_address(&emitter, context, variable, part, slot, fail);
		emit(&emitter,
		     (struct fetch_insn){FETCH_LOAD, size, .value = (int64_t)type->size - size,
					 .target = fail});
	} else {
		location_emit_value(&emitter, context, variable, part, slot, fail);
	}
	emit_end(&emitter, FETCH_DONE);
	emit_bind(&emitter, fail);
	emit_end(&emitter, FETCH_FAILED);
	assert_ok(emit_finish(&emitter, ret));
}

static void judge(struct probe_binary *s, size_t frame, const struct fetch_program *program,
		  const struct variable *variable, const char *name, const char *how)
{
	struct fetch_host host = {s, read_memory};
	struct fetch_run run = {
		&host,		&(struct fetch_thread){0}, s->frames + s->top, MAX_FRAMES - s->top,
		frame - s->top, FETCH_MAX_STEPS,	   &(struct buffer){0}};
	struct interpreter_state state = {0};
	if (fetch_interpret(program, &state, &run) != FETCH_DONE)
		return;
	AUTO(heap) char *sighting = xasprintf("%s.%s %s", variable->function->name, name, how);
	intern_string(&s->seen, sighting);
	uint64_t expected = s->tickets[frame] * 100 + strtoul(strrchr(name, '_') + 1, NULL, 10);
	if (state.slots[0] != expected && s->wrong++ < 5)
		print_error("%s: %s is %ju, not %ju, at %#jx\n", s->build, sighting,
			    (uintmax_t)state.slots[0], (uintmax_t)expected,
			    (uintmax_t)s->frames[frame].pc);
}

static void check_part(struct probe_binary *s, size_t frame, const struct variable *variable,
		       struct type_member member)
{
	const struct function *function = variable->function;
	const char *suffix = strrchr(member.name ?: "", '_');
	if (!suffix || !isdigit(suffix[1]))
		return;
	struct location_part part = {member.bit_offset / 8, type_size(member.type), true};
	uint64_t pc = s->frames[frame].pc;
	if (frame == s->top) {
		AUTO(fetch_program) struct fetch_program probe = {0};
		compile(&(struct location_context){.pc = pc}, variable, part, &probe);
		judge(s, frame, &probe, variable, member.name,
		      function->info == s->index ? "cached"
		      : pc == function->entry	 ? "entry"
						 : "probe");
	}
	if (function->info == s->index)
		return;
	union map_value *known = map_slot(&s->programs, (uintptr_t)variable + part.offset, NULL);
	if (!known->pointer) {
		known->pointer = NEW(struct fetch_program);
		compile(&(struct location_context){function->ranges, function->range_count},
			variable, part, known->pointer);
	}
	judge(s, frame, known->pointer, variable, member.name,
	      frame == s->top ? "interrupted" : "caller");
}

static void check_frame(struct probe_binary *s, struct debuginfo *info, size_t frame)
{
	AUTO(vec) struct function_list functions = {0};
	AUTO(vec) struct variable_list variables = {0};
	debuginfo_functions_at(info, s->frames[frame].pc, &functions);
	vec_for_each(function, &functions)
		if (!streq((*function)->real->name, "run") && !strstr((*function)->name, "::"))
			function_variables(*function, ANY_ADDRESS, &variables);
	vec_for_each(variable, &variables) {
		const struct type *type = type_resolve((*variable)->type);
		check_part(s, frame, *variable, (struct type_member){(*variable)->name, type});
		for (uint64_t i = 0; type->kind == TYPE_STRUCT && i < type->count; i++)
			check_part(s, frame, *variable, type->members[i]);
	}
}

static void follow_call(struct probe_binary *s, uint64_t return_address, uint64_t cfa)
{
	const struct arch *arch = object_arch(s->object);
	struct fetch_frame *caller = &s->frames[s->top];
	caller->pc = return_address - 1 - s->bias;
	caller->flags = 0;
	for (unsigned i = 0; i < arch->register_count; i++)
		if (i != arch->sp && !arch_is_callee_saved(arch, i))
			caller->registers.known &= ~REGISTER_BIT(i);
	assert_true(s->top-- > 0);
	s->frames[s->top] = (struct fetch_frame){.cfa = cfa, .bias = s->bias};
	s->tickets[s->top] = s->tickets[s->top + 1];
}

// Returns false once main has returned.
static bool step(struct probe_binary *s)
{
	const struct arch *arch = object_arch(s->object);
	int status;
	struct user_regs_struct raw;
	assert_int_equal(ptrace(PTRACE_SINGLESTEP, s->pid, 0, 0), 0);
	assert_true(waitpid(s->pid, &status, 0) == s->pid && WIFSTOPPED(status));
	assert_int_equal(ptrace(PTRACE_GETREGS, s->pid, 0, &raw), 0);
	struct registers now, before = s->frames[s->top].registers;
	registers_from_pt_regs(arch, (const uint64_t *)&raw, &now);
	uint64_t pc = now.value[arch->pc], sp = now.value[arch->sp], pushed = read_word(s, sp);
	if (sp + arch->word_size == before.value[arch->sp] &&
	    pushed - before.value[arch->pc] - 1 < MAX_CALL_LENGTH && pushed != pc)
		follow_call(s, pushed, sp + arch->word_size);
	else if (s->top < MAX_FRAMES - 1 && pc - s->bias == s->frames[s->top + 1].pc + 1 &&
		 sp >= s->frames[s->top].cfa)
		s->top++;
	s->frames[s->top].registers = now;
	s->frames[s->top].depth = s->top;
	s->frames[s->top].pc = pc - s->bias;
	s->frames[s->top].flags = FETCH_FRAME_INTERRUPTED;
	AUTO(vec) struct function_list there = {0};
	debuginfo_functions_at(s->dwarf, pc - s->bias, &there);
	if (there.count && there.items[0]->is_call_entry && there.items[0]->entry == pc - s->bias)
		s->tickets[s->top] = read_word(s, s->ticket_address + s->bias);
	return there.count || s->top < MAX_FRAMES - 1;
}

static void start(struct probe_binary *s)
{
	s->pid = fork();
	if (s->pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execl("./variables", "variables", NULL);
		_exit(1);
	}
	int status;
	assert_true(waitpid(s->pid, &status, 0) == s->pid && WIFSTOPPED(status));
	ptrace(PTRACE_SETOPTIONS, s->pid, 0, PTRACE_O_EXITKILL);
	ptrace(PTRACE_CONT, s->pid, 0, 0);
	assert_true(waitpid(s->pid, &status, 0) == s->pid && WIFSTOPPED(status));
	AUTO(heap) char *memory = xasprintf("/proc/%d/mem", s->pid);
	AUTO(heap) char *maps_path = xasprintf("/proc/%d/maps", s->pid);
	AUTO(buffer) struct buffer maps = {0};
	assert_ok(file_read(maps_path, 1 << 20, &maps));
	s->memory = open(memory, O_RDONLY);
	s->bias = strtoull(maps.data, NULL, 16);
	s->top = MAX_FRAMES - 1;
	s->frames[s->top].bias = s->bias;
}

static void expect_seen(struct probe_binary *s, const char *names, const char *how)
{
	AUTO(heap) char *copy = xstrdup(names);
	for (char *rest = copy, *name; (name = strsep(&rest, " "));) {
		AUTO(heap) char *sighting = xasprintf("%s %s", name, how);
		uint32_t id;
		if (!interner_find(&s->seen, sighting, strlen(sighting), &id) && ++s->wrong)
			print_error("%s: never read %s\n", s->build, sighting);
	}
}

// Never answering would be never wrong.
static void expect_coverage(struct probe_binary *s)
{
	const char *parameters =
		"leaf.a_0 leaf.b_1 many.a_0 many.b_1 many.c_2 many.d_3 many.e_4 many.f_5 many.g_6 "
		"many.h_7 many.i_8 structs.a_1 structs.b_2 structs.low_3 structs.high_4 "
		"structs.whole_5 "
		"structs.first_6 structs.third_8 structs.a_9 structs.b_10 forgetful.dead_0 "
		"ping.a_0 scopes.a_0 aligned.a_0";
	expect_seen(s, parameters, "entry");
	expect_seen(s, parameters, "cached");
	expect_seen(s, "many.a_0 many.g_6 scopes.a_0 computed.a_0 arrays.all_2 with_array.all_1",
		    "caller");
	if (strstr(s->build, "-O0"))
		expect_seen(
			s,
			"scopes.late_1 scopes.filled_2 scopes.held_3 scopes.inner_4 scopes.only_5 "
			"scopes.other_6 inlined.a_11 inlined.b_12 aligned.a_0 local.used_1",
			"caller");
	else if (!strstr(s->build, "-m32"))
		expect_seen(s, "forgetful.dead_0 relay.passed_0 computed.flipped_2", "caller");
	if (strstr(s->build, "++"))
		expect_seen(s, "by_hidden_pointer.kept_1 by_hidden_pointer.after_2", "entry");
}

static void every_value_is_right(void **state)
{
	struct probe_binary s = {.build = *state};
	unit_shell("%s -w -g -fPIE -pie \"$PROGRAMS/variables.c\" -o variables", s.build);
	assert_ok(object_open(HOST_ROOT, "variables", &s.object));
	assert_ok(debuginfo_open(s.object, &s.dwarf));
	AUTO(buffer) struct buffer index = {0};
	assert_ok(debuginfo_serialize(s.dwarf, &index));
	assert_ok(debuginfo_from_index(index.data, index.size, s.object, &s.index));
	bool is_thread_local;
	assert_true(variable_fixed_address(debuginfo_find_global(s.dwarf, "ticket", NULL, NULL),
					   &s.ticket_address, &is_thread_local));
	start(&s);
	while (step(&s)) {
		check_frame(&s, s.index, s.top);
		for (size_t frame = s.top; frame < MAX_FRAMES; frame++)
			check_frame(&s, s.dwarf, frame);
	}
	kill(s.pid, SIGKILL);
	waitpid(s.pid, NULL, 0);
	expect_coverage(&s);

	close(s.memory);
	map_for_each(entry, &s.programs) {
		fetch_program_drop(entry->value.pointer);
		free(entry->value.pointer);
	}
	map_drop(&s.programs);
	interner_drop(&s.seen);
	debuginfo_destroy(s.index);
	debuginfo_destroy(s.dwarf);
	object_destroy(s.object);
	assert_int_equal(s.wrong, 0);
}

#define BUILD(command)                                                                       \
	{                                                                                    \
		.name = command, .test_func = every_value_is_right, .initial_state = command \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		BUILD("gcc -O0"),
		BUILD("gcc -O2"),
		BUILD("gcc -Os"),
		BUILD("gcc -Og"),
		BUILD("gcc -O0 -fomit-frame-pointer -fstack-protector-all -fcf-protection"),
		BUILD("gcc -O2 -gdwarf-4"),
		BUILD("gcc -O3 -flto"),
		BUILD("gcc -O0 -m32"),
		BUILD("gcc -O2 -m32"),
		BUILD("clang -O0"),
		BUILD("clang -O2"),
		BUILD("clang -Os"),
		BUILD("clang -O0 -fomit-frame-pointer"),
		BUILD("clang -O2 -gdwarf-4 -fno-omit-frame-pointer"),
		BUILD("clang -O0 -m32"),
		BUILD("clang -O2 -m32"),
		BUILD("g++ -O0 -xc++"),
		BUILD("g++ -O2 -xc++"),
		BUILD("clang++ -O0 -xc++"),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
