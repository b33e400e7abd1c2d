// Takes the mixed stack at every instruction of a stretch of a program, and prints them folded.
//
//	single_step [--frame F=E]... [--recipe FILE]... [--lines] [--native] STEPS -- COMMAND...
//
// The stretch begins when the program sends itself SIGURG, which it would otherwise ignore. It ends
// at the next SIGURG or after STEPS instructions. Only the first thread is looked at.
#include "arch/host.h"
#include "base/notice.h"
#include "base/util.h"
#include "profile/formats/format.h"
#include "record/engine.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

// The signal that it stops for, or -1 if it ends.
static int next_stop(pid_t pid)
{
	int status;
	return waitpid(pid, &status, 0) == pid && WIFSTOPPED(status) ? WSTOPSIG(status) : -1;
}

static void take_stack(struct recording *recording, pid_t pid, struct finish_storage *storage)
{
	struct thread_registers r;
	if (!host_read_thread(pid, &r))
		return;
	const struct process *process = processes_find(&recording->processes, pid);
	if (!address_space_find(&process->space, r.registers.value[r.arch->pc]))
		error_destroy(processes_read(&recording->processes, pid));
	uint32_t id = (uint32_t)pid;
	struct fetch_thread thread = {r.thread_pointer, 1, id, id, id, id};
	struct raw_stack stack = recording_read_thread(recording, process, &r, &thread, storage);
	stack.labels.comm = "stepped";
	recording_add(recording, pipeline_add(&recording->pipeline, &stack).id, 0);
}

static struct error *step_through(struct session *session, long steps)
{
	struct recording *recording = session_recording(session);
	pid_t pid = recording->launch.pid;
	ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_EXITKILL);
	TRY(session_start(session));
	int signal;
	while ((signal = next_stop(pid)) != SIGURG) {
		if (signal < 0)
			return error_create(ERROR_FAILED, "the program sent no SIGURG");
		ptrace(PTRACE_CONT, pid, 0, (long)signal);
	}
	TRY(processes_read(&recording->processes, pid));
	AUTO(finish_storage) struct finish_storage storage = {0};
	for (signal = SIGTRAP; steps-- && signal != SIGURG && signal >= 0;) {
		take_stack(recording, pid, &storage);
		ptrace(PTRACE_SINGLESTEP, pid, 0, signal == SIGTRAP ? 0L : signal);
		signal = next_stop(pid);
	}
	kill(pid, SIGKILL);
	return NULL;
}

static struct error *run(char **word)
{
	AUTO(recipe_set) struct recipe_set *recipes = recipe_set_create();
	struct write_options write = {0};
	long steps = 0;
	recipe_set_add_defaults(recipes);
	for (; *word && !streq(*word, "--"); word++) {
		if (streq(*word, "--frame"))
			TRY(recipe_set_add_frame(recipes, *++word, false));
		else if (streq(*word, "--recipe"))
			TRY(recipe_set_add_file(recipes, *++word));
		else if (streq(*word, "--lines"))
			write.lines = true;
		else if (streq(*word, "--native"))
			write.view = VIEW_NATIVE;
		else
			steps = strtol(*word, NULL, 10);
	}
	struct target target = {.command = word + 1};
	struct session_options options = {.target = &target,
					  .recipes = recipes,
					  .engine = ENGINE_PTRACE,
					  .kind = PROFILE_EVENTS};
	AUTO(session) struct session *session = NULL;
	TRY(session_create(&options, &session));
	TRY(step_through(session, steps));
	AUTO(profile) struct profile *profile = session_take_profile(session);
	const struct format *folded;
	TRY(format_find("folded", "-", &folded));
	folded->write(profile, &write, stdout);
	return NULL;
}

static void show(enum notice_level level, const char *message)
{
	if (level != NOTICE_PROGRESS)
		fprintf(stderr, "%s\n", message);
}

int main(int argc, char **argv)
{
	notice_set_sink(show);
	AUTO(error) struct error *err = argc > 1 ? run(argv + 1) : NULL;
	if (err)
		fprintf(stderr, "%s\n", err->message);
	return err != NULL;
}
