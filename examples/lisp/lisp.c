// A tree-walking interpreter for a tiny Lisp of whole numbers. Each call of a script's function is
// one call of call_function(), so a flag is enough to profile it:
//
//	cc -g -O2 lisp.c -o lisp
//	truestack record --frame 'call_function=function->name' -o lisp.svg -- ./lisp numbers.lisp 2
//
// It runs the script's (main) over and over for that many seconds of CPU time.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_FUNCTIONS = 64, MAX_ARGUMENTS = 4, MAX_DEPTH = 200, MAX_LENGTH = 31 };

// A word, or a list whose elements are chained through `next`.
struct form {
	char word[MAX_LENGTH + 1];
	struct form *first, *next;
};

struct function {
	const char *name;
	const struct form *parameters, *body;
	int active_calls;
};

struct scope {
	const struct form *names;
	long values[MAX_ARGUMENTS];
};

static struct function functions[MAX_FUNCTIONS];
static int function_count;

static _Noreturn void die(const char *problem, const char *word)
{
	fprintf(stderr, "lisp: %s: %s\n", problem, word);
	exit(1);
}

static int next_visible(FILE *in)
{
	for (int c, in_comment = 0;; in_comment &= c != '\n') {
		c = getc(in);
		in_comment |= c == ';';
		if (c == EOF || (!in_comment && !isspace(c)))
			return c;
	}
}

// NULL at the end of a list or of the file.
static struct form *read_form(FILE *in)
{
	int c = next_visible(in);
	if (c == EOF || c == ')')
		return NULL;
	struct form *form = calloc(1, sizeof(*form));
	if (!form)
		die("out of memory", "reading the script");
	if (c == '(') {
		for (struct form **end = &form->first; (*end = read_form(in));)
			end = &(*end)->next;
		return form;
	}
	for (int length = 0; length < MAX_LENGTH && isgraph(c) && c != '(' && c != ')';
	     c = getc(in))
		form->word[length++] = (char)c;
	ungetc(c, in);
	return form;
}

// (define (name parameter...) body)
static void define(const struct form *form)
{
	const struct form *header = form->first ? form->first->next : NULL;
	if (!header || !header->first || !header->next || function_count == MAX_FUNCTIONS)
		die("expected", "(define (name parameter...) body)");
	functions[function_count++] =
		(struct function){header->first->word, header->first->next, header->next, 0};
}

static struct function *find_function(const char *name)
{
	for (int i = 0; i < function_count; i++)
		if (!strcmp(functions[i].name, name))
			return &functions[i];
	die("no such function", name);
}

static long value_of(const char *word, const struct scope *scope)
{
	const struct form *name = scope->names;
	for (int i = 0; name && i < MAX_ARGUMENTS; i++, name = name->next)
		if (!strcmp(name->word, word))
			return scope->values[i];
	if (!isdigit((unsigned char)word[0]))
		die("no such variable", word);
	return strtol(word, NULL, 10);
}

static long operate(const char *symbol, long a, long b)
{
	if (!b && strchr("/%", symbol[0]))
		die("division by zero", symbol);
	switch (symbol[0]) {
	case '+':
		return a + b;
	case '-':
		return a - b;
	case '*':
		return a * b;
	case '/':
		return a / b;
	case '%':
		return a % b;
	case '<':
		return a < b;
	case '=':
		return a == b;
	default:
		die("no such operator", symbol);
	}
}

static long evaluate(const struct form *form, const struct scope *scope);

// Once inlined, it would leave the optimiser no reason to keep `function` anywhere.
__attribute__((noinline)) static long call_function(struct function *function,
						    const struct scope *arguments)
{
	if (++function->active_calls > MAX_DEPTH)
		die("too much recursion", function->name);
	long result = evaluate(function->body, arguments);
	function->active_calls--;
	return result;
}

static long evaluate(const struct form *form, const struct scope *scope)
{
	if (!form->first)
		return value_of(form->word, scope);
	const char *head = form->first->word;
	const struct form *rest = form->first->next;
	if (!strcmp(head, "if") && rest && rest->next && rest->next->next)
		return evaluate(evaluate(rest, scope) ? rest->next : rest->next->next, scope);

	struct scope inner = {0};
	for (int i = 0; rest && i < MAX_ARGUMENTS; i++, rest = rest->next)
		inner.values[i] = evaluate(rest, scope);
	if (!isalpha((unsigned char)head[0]))
		return operate(head, inner.values[0], inner.values[1]);
	struct function *function = find_function(head);
	inner.names = function->parameters;
	return call_function(function, &inner);
}

int main(int argc, char **argv)
{
	FILE *script = argc > 1 ? fopen(argv[1], "r") : NULL;
	if (!script)
		die("usage", "lisp SCRIPT [SECONDS]");
	for (const struct form *form; (form = read_form(script));)
		define(form);
	fclose(script);

	double seconds = argc > 2 ? strtod(argv[2], NULL) : 0;
	long result;
	do
		result = call_function(find_function("main"), &(struct scope){0});
	while ((double)clock() / CLOCKS_PER_SEC < seconds);
	printf("%ld\n", result);
	return 0;
}
