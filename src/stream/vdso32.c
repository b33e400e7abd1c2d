#include "stream/vdso32.h"

#include "base/util.h"
#include "process/live_module.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { LOAD_ADDRESS = 0x8048000 };

// Says on its standard input that it runs, and waits for that to close.
static const struct program {
	Elf32_Ehdr header;
	Elf32_Phdr segment;
	uint8_t code[32];
} program = {
	.header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
		   .e_type = ET_EXEC,
		   .e_machine = EM_386,
		   .e_version = EV_CURRENT,
		   .e_entry = LOAD_ADDRESS + offsetof(struct program, code),
		   .e_phoff = sizeof(Elf32_Ehdr),
		   .e_ehsize = sizeof(Elf32_Ehdr),
		   .e_phentsize = sizeof(Elf32_Phdr),
		   .e_phnum = 1},
	.segment = {.p_type = PT_LOAD,
		    .p_vaddr = LOAD_ADDRESS,
		    .p_filesz = sizeof(struct program),
		    .p_memsz = sizeof(struct program),
		    .p_flags = PF_R | PF_X},
	.code = "\x31\xdb\x89\xe1\x6a\x01\x5a" // the arguments: 0, the stack, 1
		"\x6a\x04\x58\xcd\x80"	       // write
		"\x6a\x03\x58\xcd\x80"	       // read
		"\x6a\x01\x58\xcd\x80",	       // exit
};

struct vdso_search {
	struct modules *modules;
	pid_t pid;
	struct module *found;
};

static void visit(void *context, const struct mapped_code *code)
{
	struct vdso_search *search = context;
	if (streq(code->path, "[vdso]"))
		search->found = live_module(search->modules, search->pid, 0, code);
}

static bool start_program(int channel, pid_t *ret)
{
	AUTO(fd) int file = memfd_create("vdso32", 0);
	if (file < 0 || !file_write_all(file, &program, sizeof(program)))
		return false;
	AUTO(heap) char *path = xasprintf("/proc/self/fd/%d", file);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
	int failure =
		posix_spawn(ret, path, &actions, NULL, (char *[]){path, NULL}, (char *[]){NULL});
	posix_spawn_file_actions_destroy(&actions);
	return !failure;
}

struct module *vdso32_module(struct modules *modules)
{
	struct vdso_search search = {modules};
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return NULL;
	bool is_started = start_program(ends[1], &search.pid);
	close(ends[1]);
	char byte;
	if (is_started && TEMP_FAILURE_RETRY(read(ends[0], &byte, 1)) == 1)
		error_destroy(procfs_read_code(search.pid, visit, &search));
	close(ends[0]);
	if (is_started)
		TEMP_FAILURE_RETRY(waitpid(search.pid, NULL, 0));
	return search.found;
}
