// embed PERL-ARGUMENT...: compiles a script and, without running it, calls its sub `handler`.
#include <stddef.h>

struct interpreter;
void Perl_sys_init3(int *argc, char ***argv, char ***env);
struct interpreter *perl_alloc(void);
void perl_construct(struct interpreter *perl);
int perl_parse(struct interpreter *perl, void *init, int argc, char **argv, char **env);
long Perl_call_argv(struct interpreter *perl, const char *name, int flags, char **arguments);

enum { G_DISCARD = 4 };

void serve_request(struct interpreter *perl)
{
	Perl_call_argv(perl, "handler", G_DISCARD, (char *[]){NULL});
}

int main(int argc, char **argv, char **env)
{
	Perl_sys_init3(&argc, &argv, &env);
	struct interpreter *perl = perl_alloc();
	perl_construct(perl);
	if (perl_parse(perl, NULL, argc, argv, NULL) != 0)
		return 1;
	serve_request(perl);
	return 0;
}
