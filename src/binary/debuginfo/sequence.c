#include "binary/debuginfo/sequence.h"

#include "base/util.h"

// A type whose name starts so, and the paths to its members. The pointer is the first one found
// within `data`, since Rust wraps it differently from version to version.
static const struct known_sequence {
	const char *prefix, *data, *length;
	bool is_text, is_borrowed;
} known[] = {
	{"", "_M_dataplus._M_p", "_M_string_length", true},
	{"", "_M_str", "_M_len", true, true},
	{"std::__1::basic_string_view<char,", "__data", "__size", true, true},
	{"std::__1::basic_string_view<char,", "__data_", "__size_", true, true},
	{"&str", "data_ptr", "length", true, true},
	{"&mut str", "data_ptr", "length", true, true},
	{"&std::path::Path", "data_ptr", "length", true, true},
	{"&std::ffi::os_str::OsStr", "data_ptr", "length", true, true},
	{"alloc::boxed::Box<str", "data_ptr", "length", true},
	{"alloc::string::String", "vec.buf", "vec.len", true},
	{"std::ffi::os_str::OsString", "inner.inner.buf", "inner.inner.len", true},
	{"std::path::PathBuf", "inner.inner.inner.buf", "inner.inner.inner.len", true},
	{"&[", "data_ptr", "length", false, true},
	{"&mut [", "data_ptr", "length", false, true},
	{"alloc::boxed::Box<[", "data_ptr", "length"},
	{"alloc::vec::Vec<", "buf", "len"},
};

static const struct {
	const char *prefix;
	enum sequence_form form;
} cxx_strings[] = {
	{"std::__cxx11::basic_string<char,", SEQUENCE_COUNTED},
	{"std::basic_string<char,", SEQUENCE_LENGTH_AHEAD},
	{"std::__1::basic_string<char,", SEQUENCE_SHORT_OR_LONG},
};

static bool find_path(const struct type *type, const char *path, struct type_member *ret)
{
	size_t length = strcspn(path, ".");
	AUTO(heap) char *name = xstrndup(path, length);
	struct type_member outer;
	if (!type_find_member(type, name, &outer) || outer.bit_size)
		return false;
	*ret = outer;
	if (path[length] && !find_path(outer.type, path + length + 1, ret))
		return false;
	ret->bit_offset += path[length] ? outer.bit_offset : 0;
	return true;
}

static bool find_pointer(struct type_member *member, int *budget)
{
	const struct type *type = type_resolve(member->type);
	for (uint64_t i = 0; type->kind == TYPE_STRUCT && i < type->count && --*budget > 0; i++) {
		struct type_member inner = type->members[i];
		inner.bit_offset += member->bit_offset;
		if (find_pointer(&inner, budget)) {
			*member = inner;
			return true;
		}
	}
	return type->kind == TYPE_POINTER;
}

static bool lay_out(const struct type *type, const struct known_sequence *kind, unsigned word_size,
		    struct sequence_layout *ret)
{
	struct type_member data, length;
	int budget = TYPE_MAX_NESTING;
	if (!starts_with(type->name ?: "", kind->prefix) || !find_path(type, kind->data, &data) ||
	    !find_pointer(&data, &budget) || !find_path(type, kind->length, &length) ||
	    type_resolve(length.type)->kind != TYPE_INTEGER || type_size(length.type) != word_size)
		return false;
	const struct type *element = type_resolve(data.type)->target;
	// A vector's pointer is to bytes, and only its type parameter tells of what.
	if (streq(kind->data, "buf") && !(element = type->target))
		return false;
	*ret = (struct sequence_layout){SEQUENCE_COUNTED, data.bit_offset / 8,
					length.bit_offset / 8, .is_borrowed = kind->is_borrowed};
	if (kind->is_text)
		return type_size(element) <= 1;
	ret->element = element;
	ret->length_name = kind->length;
	return type_resolve(element)->kind != TYPE_VOID;
}

// Go's named types have the members of what they are made of, and their own names.
static bool lay_out_go(const struct type *type, unsigned word_size, struct sequence_layout *ret)
{
	static const struct known_sequence string = {"", "str", "len", true, true};
	static const struct known_sequence slice = {"", "array", "len", false, true};
	if (type->count == 3 && streq(type->members[2].name ?: "", "cap"))
		return streq(type->members[1].type->name ?: "", "int") &&
		       lay_out(type, &slice, word_size, ret);
	const struct type *first =
		type->count == 2 ? type_resolve(type->members->type) : &type_void;
	return first->kind == TYPE_POINTER &&
	       streq(type_resolve(first->target)->name ?: "", "uint8") &&
	       lay_out(type, &string, word_size, ret);
}

bool type_sequence_layout(const struct type *type, unsigned word_size, struct sequence_layout *ret)
{
	type = type_resolve(type);
	const char *name = type->name ?: "";
	if (type->kind != TYPE_STRUCT)
		return false;
	// These go by name, because clang leaves their members to the library's own debuginfo.
	for (size_t i = 0; i < ARRAY_SIZE(cxx_strings); i++) {
		*ret = (struct sequence_layout){cxx_strings[i].form, 0, word_size};
		if (starts_with(name, cxx_strings[i].prefix) &&
		    ends_with(name, "::allocator<char> >") && !strstr(name, ">::"))
			return true;
	}
	// A class that derives from a string, or a C struct that looks like one, is more than that.
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if ((*known[i].prefix || starts_with(name, "std::") || !type->is_class) &&
		    lay_out(type, &known[i], word_size, ret))
			return true;
	return type->is_class && !strstr(name, "::") && lay_out_go(type, word_size, ret);
}

const struct type *type_behind_rust_reference(const struct type *type)
{
	const struct type *resolved = type_resolve(type);
	return resolved->kind == TYPE_POINTER && starts_with(resolved->name ?: "", "&")
		       ? resolved->target
		       : type;
}
