// Single-steps a program beside a shadow stack, and compares that with the walker's stack in code
// that has no CFI.
//
//	shadow_stack [-v] STEPS -- COMMAND...
//
// The first thread runs freely for a moment and is then stepped for a while, over and over, until
// it ends or has taken STEPS steps. The shadow stack has the return address of each call that was
// stepped. Each instruction without CFI counts once, as right, unknown or wrong, by the worst of
// its stacks. With -v, it lists those that are not right.
#include "arch/host.h"
#include "arch/instruction.h"
#include "base/util.h"
#include "record/engine.h"
#include "stacks/finish/inferred_steps.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { PATIENCE = 300, VISITS_TO_JUDGE = 3, FREE_RUN_US = 1500 };
enum verdict { RIGHT, UNKNOWN, WRONG, VERDICTS };

// What is known of one instruction.
struct place {
	struct module *module;
	uint64_t pc;
	unsigned visits, length;
	bool is_call, lacks_cfi, is_judged;
	enum verdict verdict;
	const char *why;
};

struct shadow_frame {
	uint64_t sp, return_address;
};

struct stepper {
	struct recording *recording;
	pid_t pid;
	long steps_left;
	int patience; // steps until it runs freely again, unless one is judged
	struct map places;
	struct arena arena;
	VEC(struct shadow_frame) shadow;
	struct finish_storage storage;
	struct inferred_steps checks;
};

static void stepper_drop(struct stepper *s)
{
	map_drop(&s->places);
	arena_drop(&s->arena);
	vec_drop(&s->shadow);
	finish_storage_drop(&s->storage);
	inferred_steps_drop(&s->checks);
}

static struct place *place_at(struct stepper *s, uint64_t pc)
{
	union map_value *known = map_slot(&s->places, pc, NULL);
	if (known->pointer)
		return known->pointer;
	struct place *place = known->pointer = ARENA_NEW(&s->arena, struct place);
	const struct process *process = processes_find(&s->recording->processes, s->pid);
	if (!address_space_find(&process->space, pc))
		error_destroy(processes_read(&s->recording->processes, s->pid));
	const struct mapping *mapping = address_space_find(&process->space, pc);
	if (!mapping || !mapping->module || !mapping->module->object)
		return place;
	*place = (struct place){mapping->module, pc - mapping->bias};
	struct code code = {object_arch(place->module->object), .address = place->pc};
	code.bytes = object_bytes_at(place->module->object, place->pc, &code.size);
	struct instruction insn;
	if (instruction_decode(&code, place->pc, &insn)) {
		place->is_call = insn.flow == FLOW_CALL;
		place->length = insn.length;
	}
	struct unwind_rule rule = module_rule_at(place->module, place->pc);
	place->lacks_cfi = rule.flags & RULE_INFERRED || rule.kind == RULE_NONE ||
			   rule.kind == RULE_NO_WAY_OUT;
	return place;
}

static enum verdict judge(struct stepper *s, const struct thread_registers *r, const char **why)
{
	uint32_t id = (uint32_t)s->pid;
	struct fetch_thread thread = {r->thread_pointer, 1, id, id, id, id};
	const struct process *process = processes_find(&s->recording->processes, s->pid);
	struct raw_stack stack =
		recording_read_thread(s->recording, process, r, &thread, &s->storage);
	// The rules are judged before their check, which must then pass.
	const struct walked_frames *frames = &s->storage.walked;
	for (size_t i = 1; i < frames->count && i <= s->shadow.count; i++)
		if (frames->items[i].registers.value[r->arch->pc] !=
		    s->shadow.items[s->shadow.count - i].return_address)
			return WRONG;
	bool is_refused = inferred_steps_check(&s->checks, NULL, &stack) < stack.native_count;
	if (is_refused || stack.status != WALK_COMPLETE) {
		*why = is_refused ? "refused by the check" : walk_status_text(stack.status);
		return UNKNOWN;
	}
	return frames->count > s->shadow.count ? RIGHT : WRONG;
}

static bool wait_for(pid_t pid, int wanted, int request)
{
	int status;
	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status)) {
		if (WSTOPSIG(status) == wanted)
			return true;
		ptrace(request, pid, 0, (long)WSTOPSIG(status));
	}
	return false;
}

static bool step(struct stepper *s)
{
	struct thread_registers r;
	if (!host_read_thread(s->pid, &r))
		return false;
	uint64_t pc = r.registers.value[r.arch->pc], sp = r.registers.value[r.arch->sp];
	while (s->shadow.count && vec_last(&s->shadow)->sp <= sp)
		s->shadow.count--;
	struct place *place = place_at(s, pc);
	if (place->lacks_cfi && s->shadow.count && place->visits++ < VISITS_TO_JUDGE) {
		enum verdict verdict = judge(s, &r, &place->why);
		place->verdict = MAX(place->verdict, verdict);
		place->is_judged = true;
		s->patience = 4 * PATIENCE;
	}
	if (place->is_call)
		vec_push(&s->shadow, (struct shadow_frame){sp, pc + place->length});
	ptrace(PTRACE_SINGLESTEP, s->pid, 0, 0);
	return wait_for(s->pid, SIGTRAP, PTRACE_SINGLESTEP);
}

static bool run_and_step(struct stepper *s)
{
	usleep(FREE_RUN_US);
	if (ptrace(PTRACE_INTERRUPT, s->pid, 0, 0) || !wait_for(s->pid, SIGTRAP, PTRACE_CONT))
		return false;
	error_destroy(processes_read(&s->recording->processes, s->pid));
	s->shadow.count = 0;
	for (s->patience = PATIENCE; s->patience-- && s->steps_left; s->steps_left--)
		if (!step(s))
			return false;
	return ptrace(PTRACE_CONT, s->pid, 0, 0) == 0;
}

static void print_verdicts(const struct stepper *s, bool lists)
{
	static const char *const names[] = {"right", "unknown", "wrong"};
	unsigned counts[VERDICTS] = {0};
	map_for_each(entry, &s->places) {
		const struct place *place = entry->value.pointer;
		counts[place->verdict] += place->is_judged;
		if (lists && place->verdict != RIGHT)
			printf("%s %s %" PRIx64 " %s\n", names[place->verdict], place->module->path,
			       place->pc, place->why ?: "");
	}
	printf("right=%u unknown=%u wrong=%u\n", counts[RIGHT], counts[UNKNOWN], counts[WRONG]);
}

static struct error *run(char **command, long steps, bool lists)
{
	AUTO(recipe_set) struct recipe_set *recipes = recipe_set_create();
	struct target target = {.command = command};
	struct session_options options = {.target = &target,
					  .recipes = recipes,
					  .engine = ENGINE_PTRACE,
					  .kind = PROFILE_EVENTS};
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	AUTO(stepper) struct stepper s = {session_recording(session)};
	s.pid = s.recording->launch.pid;
	ptrace(PTRACE_SEIZE, s.pid, 0, PTRACE_O_EXITKILL);
	TRY(session_start(session));
	s.steps_left = steps;
	while (s.steps_left && run_and_step(&s))
		continue;
	if (!s.steps_left)
		kill(s.pid, SIGKILL);
	print_verdicts(&s, lists);
	return NULL;
}

int main(int argc, char **argv)
{
	bool lists = argc > 1 && streq(argv[1], "-v");
	if (argc < 4 + lists)
		return 2;
	AUTO(error)
	struct error *err = run(argv + 3 + lists, strtol(argv[1 + lists], NULL, 10), lists);
	if (err)
		fprintf(stderr, "%s\n", err->message);
	return err != NULL;
}
