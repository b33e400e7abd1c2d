// lang/check/binder.h: what the parts of the checker share as they turn nodes into terms for one
// file.
//
// The first error is kept. From then on terms are TERM_FAIL, which every rule accepts, so only
// the outermost caller has to ask whether all went well.
#pragma once

#include "base/map.h"
#include "base/util.h"
#include "binary/symbols/symbols.h"
#include "lang/check/term.h"
#include "lang/syntax/syntax.h"

// A file, with its debuginfo opened only when a name needs it.
struct bound_module {
	struct object *object; // NULL for a kernel known by its BTF alone
	struct debuginfo *info;
	bool has_looked, owns_info;
};

// One instance of a function that a `frames` block names.
struct instance {
	const char *name;		 // as the recipe lists it
	const struct function *function; // NULL without debuginfo
	struct range_list ranges;
	uint64_t entry;
	uint32_t inline_depth;
	bool is_called;		 // calls arrive at `entry`
	bool follows_convention; // and with their arguments in the usual places
	bool is_chosen;		 // for the hook being made
};
struct instance_list VEC_OF(struct instance);

// A name that the recipe declares outside its blocks. It is worked out on first use.
struct declaration {
	const struct node *node;
	const struct node *owner; // an enumerator's enum
	const struct type *type;
	const struct term *term;
	bool is_busy;
};

// A name inside a block or a function.
struct scoped_name {
	const char *name;
	const struct term *term;
	bool is_assignable;
	const struct cycle_watch *watch;
	struct scoped_name *next;
};

struct scope {
	struct scope *outer; // NULL for the outermost one of a `frames` block or a call
	struct scoped_name *names;
	struct local *locals;
	size_t name_count;
};

// From BLOCK_LATER on, they run in user space on a live process. BLOCK_TASK is what task() calls.
enum block_kind {
	BLOCK_FRAMES,
	BLOCK_STEP,
	BLOCK_SAMPLE,
	BLOCK_NAMES,
	BLOCK_LATER,
	BLOCK_TASKS,
	BLOCK_TASK
};

// The body being checked.
struct activation {
	const struct node *function; // NULL for a `frames` block
	const struct activation *caller;
	unsigned loops;
	bool appends;
	VEC(struct term *) returns;
};

struct binder {
	struct arena *arena;
	struct expression_site site;
	VEC(struct bound_module) modules; // the site's own, then the others
	bool is_builtin;		  // so debuginfo is a last resort
	struct buffer *report;		  // for `recipe check`; may be NULL

	struct live_process live; // its `read` is NULL if there is none
	const char *perf_map_advice;

	struct map declarations, tags; // by the hash of the name
	struct instance_list unnamed;  // functions without a symbol that find_function() found

	// The program runs in frames of the chosen instances, or else at site.pc.
	struct instance_list *instances;
	enum block_kind block;
	bool is_constant;	      // it runs now, against the file or `live`
	bool is_flag, is_capturing;   // --frame or --tag, and --capture entry
	const struct term *on_resume; // a statement that follows each pause; may be NULL

	struct scope *scope;
	struct activation *activation;
	unsigned depth, outputs; // outputs counts the yields, pauses and marks so far
	unsigned recipe_names;	 // uses so far of the recipe's own constants, variables and calls
	size_t term_count;
	bool pauses;

	struct error *error;
	bool is_unsupported, wants_more_modules, wants_process; // what kind of error it is
};

// binder.c
void binder_init(struct binder *b, struct arena *arena, const struct expression_site *site);
void binder_drop(struct binder *b);
PRINTF_LIKE(3, 4)
const struct term *binder_fail(struct binder *b, struct span span, const char *format, ...);
// The same, with near matches. It drops `near`.
PRINTF_LIKE(4, 5)
const struct term *binder_fail_near(struct binder *b, struct span span, struct near *near,
				    const char *format, ...);
const struct term *binder_fail_with(struct binder *b, struct span span, struct error *err);
// Says what to do about a file without debuginfo, if that may be the cause of the error.
void binder_hint_debuginfo(struct binder *b, const char *way_out);
// False after an error, or if it is too deep or too large. Otherwise decrement `depth` afterwards.
bool binder_enter(struct binder *b, struct span span);
PRINTF_LIKE(3, 4) void binder_explain(struct binder *b, const char *name, const char *format, ...);
struct debuginfo *module_info(struct bound_module *module); // NULL if it has none
const char *binder_file_name(const struct binder *b);
const struct function *binder_function(struct binder *b); // the context for look-ups, or NULL
const char *binder_spell(struct binder *b, const struct type *type);
const struct type *binder_base_type(const struct binder *b, const char *name);
const struct type *binder_pointer_to(struct binder *b, const struct type *target);

// term.c: these fold constants, and pass TERM_FAIL on.
struct term *term_create(struct binder *b, struct term term);
#define TERM(b, ...) term_create(b, (struct term){__VA_ARGS__})
const struct term *term_fail(struct binder *b);
const struct term *term_constant(struct binder *b, const struct type *type, int64_t value);
const struct term *term_word(struct binder *b, int64_t value);
const struct term *term_truth(struct binder *b, bool value);
const struct term *term_input(struct binder *b, enum fetch_opcode op, int64_t which);
const struct term *term_retyped(struct binder *b, const struct term *term, const struct type *type);
const struct term *term_extended(struct binder *b, const struct term *term, unsigned bits,
				 const struct type *type);
// In 64 bits, whatever the type, whose sign decides that of the operation.
const struct term *term_arithmetic(struct binder *b, enum fetch_opcode op, const struct type *type,
				   const struct term *left, const struct term *right);
const struct term *term_offset(struct binder *b, const struct term *term, int64_t offset);
const struct term *term_compare(struct binder *b, enum fetch_opcode op, bool is_signed,
				const struct term *left, const struct term *right);
const struct term *term_not(struct binder *b, const struct term *term);
const struct term *term_memory(struct binder *b, const struct type *type,
			       const struct term *address);
// A variable has an address before it has a value. Other terms are returned as they are.
const struct term *term_marked_unread(struct binder *b, const struct term *address, bool is_unread);
// The part of a struct or an array that starts `offset` bytes in.
const struct term *term_part(struct binder *b, const struct term *whole, const struct type *type,
			     int64_t offset);
const struct term *term_in_ranges(struct binder *b, struct range_list ranges);

// Statements in order. A zeroed one is empty.
struct sequence {
	struct term *first, *last;
};
void sequence_add(struct binder *b, struct sequence *sequence, const struct term *term);
const struct term *term_block(struct binder *b, struct sequence sequence, struct local *locals);

// conversions.c. `span` is where to point if the term does not fit.
extern const struct type type_unknown; // of a global that is only a symbol
// An integer or a pointer. An array becomes a pointer.
const struct term *as_scalar(struct binder *b, const struct term *term, struct span span);
const struct term *as_integer(struct binder *b, const struct term *term, struct span span);
// Text, or a value that can be shown as text.
const struct term *as_showable(struct binder *b, const struct term *term, struct span span);
const struct term *as_type(struct binder *b, const struct term *term, const struct type *type,
			   struct span span);
// The same where there is no cast, so that a pointer cannot change what it points at.
const struct term *as_assigned(struct binder *b, const struct term *term, const struct type *type,
			       struct span span);
const struct term *address_of(struct binder *b, const struct term *term, struct span span);
const struct type *promoted_type(const struct type *type);
const struct type *arithmetic_type(const struct type *left, const struct type *right);
// Converts alternatives to the type that they have in common, and returns it.
const struct type *unify(struct binder *b, const struct term **terms, size_t count,
			 struct span span);

// foreign_types.c. These three return any other term as it is.
// The text in a string or a slice of bytes, of C++, Go or Rust.
const struct term *unwrap_string(struct binder *b, const struct term *term);
const struct term *unwrap_string_pointer(struct binder *b, const struct term *term);
// The word of a Go interface that is zero if it is nil.
const struct term *unwrap_interface(struct binder *b, const struct term *term);
// NULL unless it is a slice or a vector. An element past the end cannot be read.
const struct term *slice_element(struct binder *b, const struct term *slice,
				 const struct term *index);
// Whether a Rust enum holds the variant of that name. NULL if the term is no such enum.
const struct term *holds_variant(struct binder *b, const struct term *term, const char *name,
				 struct span span);
// A variant of an enum, which cannot be read while the enum holds another.
const struct term *variant_of(struct binder *b, const struct term *whole,
			      const struct type_member *variant, struct span span);

// check_expression.c, check_operator.c
const struct term *check_expression(struct binder *b, const struct node *node);
const struct term *check_scalar(struct binder *b, const struct node *node);
const struct term *check_shown(struct binder *b, const struct node *node); // see as_showable()
bool check_find_member(struct binder *b, const struct type *type, const struct node *member,
		       struct type_member *ret);
const struct term *check_binary(struct binder *b, const struct node *node);
const struct term *apply_operator(struct binder *b, const char *name, const struct term *left,
				  const struct term *right, struct span span);
const struct term *compare_text(struct binder *b, const struct term *text,
				const struct term *literal, bool is_prefix, struct span span);

// check_statement.c, check_call.c, check_builtin.c, check_yield.c, cycles.c
const struct term *check_body(struct binder *b, const struct node *node); // of `frames`
// The jump that a statement ends with, or NULL. What follows one is not checked.
const struct term *term_exit(const struct term *term);
void check_statements(struct binder *b, const struct node *first, struct sequence *out);
const struct term *check_assignment(struct binder *b, const struct node *node, bool wants_value);
const struct term *scope_add_local(struct binder *b, struct scope *scope, const char *name,
				   const struct type *type);
struct scoped_name *scope_add(struct binder *b, struct scope *scope, const char *name,
			      const struct term *term);
struct scoped_name *scope_find(const struct scope *scope, const char *name);
const struct term *term_assign(struct binder *b, const struct term *local,
			       const struct term *value);
const struct term *check_call(struct binder *b, const struct node *node);
// Calls one of the functions that the language itself is partly written in.
const struct term *call_prelude(struct binder *b, const char *name, const struct term *argument,
				struct span span);
const struct term *check_builtin(struct binder *b, const struct node *call); // NULL if it is none
void builtins_offer(struct near *near);
const struct term *check_yield(struct binder *b, const struct node *call);
const struct term *check_later_statement(struct binder *b, const struct node *call);
// The body of a call that runs later, on the values of the arguments that are added to the
// sequence.
const struct term *check_later_call(struct binder *b, const struct node *call,
				    struct sequence *arguments);
// Calls `visit` for each assignment under a node, until it returns false.
typedef bool assignment_visitor(void *context, const struct node *assignment);
bool each_assignment(const struct node *node, const char *name, assignment_visitor *visit,
		     void *context);
// From here until cycles_unwatch(), assignments that follow pointers are checked for cycles.
void cycles_watch(struct binder *b, const struct node *loop, struct sequence *before);
void cycles_unwatch(struct binder *b, const struct node *loop);
const struct term *cycles_check(struct binder *b, const struct scoped_name *name,
				const struct node *assignment); // NULL if none is needed

// check_step.c: the builtins that take the walker's step, and registers by number.
const struct term *check_caller(struct binder *b, const struct node *call);
const struct term *check_root(struct binder *b, const struct node *call);
const struct term *check_register_number(struct binder *b, const struct node *call);

// check_array.c
const struct term *array_declare(struct binder *b, const struct node *let, const struct type *type);
const struct term *array_named(struct binder *b, const struct node *node); // or NULL
const struct term *array_assign(struct binder *b, const struct term *array,
				const struct node *assignment, bool wants_value);
// The term that a sequence has at an index, or a failure.
const struct term *term_select(struct binder *b, const struct term *sequence,
			       const struct term *index);
// Runs the steps, and has the value that `result` has after them.
const struct term *term_after(struct binder *b, struct sequence steps, const struct term *result);

// names.c, globals.c
const struct term *find_name(struct binder *b, const char *name, struct span span); // or NULL
const struct term *check_name(struct binder *b, const struct node *node);
const struct term *term_of_variable(struct binder *b, const struct variable *variable,
				    struct range_list ranges, struct span span);
const struct term *find_global(struct binder *b, const char *name, struct span span); // or NULL
const struct term *check_var(struct binder *b, const struct node *call);
const struct term *global_address(struct binder *b, const struct bound_module *module,
				  const struct symbol *symbol, struct span span);
// A uint8_t * for a link-time address in the file being bound. 0 stays NULL.
const struct term *pointer_into_file(struct binder *b, uint64_t address, struct span span);
void globals_offer(struct bound_module *module, struct near *near);

// declared.c, member_offsets.c, evaluate.c
void declare(struct binder *b, const struct node *node);
struct declaration *declaration_find(const struct map *names, const char *name);
void declarations_offer(const struct map *names, struct near *near);
const struct term *declared_constant(struct binder *b, struct declaration *declaration);
const struct type *check_type(struct binder *b, const struct node *node); // never NULL
const struct type *find_type(struct binder *b, const struct node *node);  // NULL if it is unknown
// In a declaration, a struct that is only pointed at need not be known.
const struct type *written_type(struct binder *b, const struct node *node);
const struct type *whole_type(struct binder *b, const struct node *node);
const struct type *declared_type(struct binder *b, struct declaration *declaration);
// Resolves a type, and looks for the definition of one that is only a tag.
const struct type *complete_type(struct binder *b, const struct type *type);
uint64_t check_size(struct binder *b, const struct type *type, struct span span); // never 0
const struct type *lay_out(struct binder *b, const struct node *node);
// A constant, a literal, or an address in the file.
const struct term *evaluate(struct binder *b, const struct node *node);
int64_t evaluate_integer(struct binder *b, const struct node *node);
uint64_t evaluate_address(struct binder *b, const struct node *node); // as at link time
const char *evaluate_text(struct binder *b, const struct node *node);
const struct term *check_live(struct binder *b, const struct node *call);

// find_code.c
const struct term *check_find_code(struct binder *b, const struct node *call);
const struct term *check_function_bound(struct binder *b, const struct node *call);
const struct term *check_name_code(struct binder *b, const struct node *call);

// find_function.c
const struct term *check_find_function(struct binder *b, const struct node *call);
const struct term *check_find_marked(struct binder *b, const struct node *call);
const struct term *check_find_callee(struct binder *b, const struct node *call);
const struct term *check_find_variable(struct binder *b, const struct node *call);
// NULL if the bytes are not there, or if object is NULL.
const uint8_t *find_in_rodata(struct object *object, const char *text, size_t size,
			      uint64_t *address);

// instances.c: appends the instances of the functions that a name or a glob means.
#define GENERATED_CODE "$generated"
#define CODE_WITHOUT_CFI "$no_cfi"
void find_instances(struct binder *b, const char *pattern, struct instance_list *out);
void find_function_symbols(struct object *object, const char *pattern, struct symbol_list *out);
// What the debuginfo says of it, or NULL.
const struct function *instance_function(struct binder *b, struct instance *instance);
// Sorted and apart. They live in the arena.
struct range_list chosen_ranges(struct binder *b, const struct instance_list *instances);
void functions_offer(struct object *object, struct near *near);
