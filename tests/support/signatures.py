"""Programs of functions with random signatures, and the values that each is given and returns.

A language makes random types. A type makes random values, each as source text and as `trace --json`
should show it. Every function is called once. What it does with its parameters, and what its
caller does with the result, is random too, since that decides what an optimiser leaves of them.
"""
import collections
import random
import re
import string

Type = collections.namedtuple("Type", "name make")  # make() gives (source, expected)
Call = collections.namedtuple("Call", "parameters result")
NOTHING = object()


class Language:
    def __init__(self, seed, count):
        self.random = random.Random(seed)
        self.declarations, self.calls = [], {}
        self.names = (f"T{number}" for number in range(10**6))
        statements = [self.function(f"fn{number}_", number) for number in range(count)]
        self.source = self.program("\n".join(self.declarations), "\n".join(statements))

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def type(self, depth=0):
        """Mostly scalars, and never so deep that `trace` would leave parts out."""
        return self.compound(depth + 1) if self.chance([0.5, 0.25, 0][depth]) else self.scalar()

    def types(self, depth, counts=(1, 2, 2, 2, 3, 3, 4, 5)):
        return [self.type(depth) for _ in range(self.pick(*counts))]

    def parameter_types(self):
        return self.types(0, (0, 1, 2, 3, 4, 5, 6, 8, 11))

    def simple(self, name, values, spell=str, show=lambda value: value):
        def make():
            value = values()
            return spell(value), show(value)
        return Type(name, make)

    def integer(self, name, bits, is_signed, spell=str):
        least = -2**(bits - 1) if is_signed else 0
        return self.simple(name, lambda: least + self.random.randrange(1, 2**bits), spell)

    def floating(self, name, spell=str):
        return self.simple(name, lambda: self.random.randrange(-4000, 4000) + 0.25, spell)

    def boolean(self, name):
        return self.simple(name, lambda: self.pick(0, 1), ["false", "true"].__getitem__)

    def pointer(self, name, spelling):
        return self.simple(name, lambda: self.random.randrange(2**20, 2**28) * 8, spelling.format,
                           hex)

    def text(self, name, spelling='"{}"'):
        def letters():
            return "".join(self.random.choices(string.ascii_letters, k=self.pick(0, 1, 7, 15, 40)))
        return self.simple(name, letters, spelling.format)

    def listed(self, name, element, counts, spelling):
        def make():
            values = [element.make() for _ in range(self.pick(*counts))]
            return (spelling % ", ".join(source for source, _ in values),
                    [shown for _, shown in values])
        return Type(name, make)

    def record(self, name, fields, spelling, field_spelling="{value}"):
        def make():
            values = {field: type.make() for field, type in fields.items()}
            return (spelling % ", ".join(field_spelling.format(name=field, value=source)
                                         for field, (source, _) in values.items()),
                    {field: shown for field, (_, shown) in values.items()})
        return Type(name, make)

    def fields(self, depth, prefix="m"):
        return {f"{prefix}{i}": type for i, type in enumerate(self.types(depth))}


class C(Language):
    suffix = ".c"
    head = "#include <stdbool.h>\n#include <stdint.h>\nenum colour { RED, GREEN = 5, BLUE = -2 };"

    def scalar(self):
        bits, is_signed = self.pick(8, 16, 32, 32, 64, 64), self.chance(0.5)
        name = f"{'' if is_signed else 'u'}int{bits}_t"
        if self.chance(0.55):
            return self.integer(name, bits, is_signed, lambda n: f"({name}){n % 2**64}ULL")
        return self.pick(
            self.floating("float", "{}f".format), self.floating("double"), self.boolean("bool"),
            self.pointer("void *", "(void *){}"), self.text("const char *"),
            self.simple("enum colour", lambda: self.pick("RED", "GREEN", "BLUE")),
            self.pick(self.floating("long double"), self.floating("double"),
                      self.simple("wide", lambda: self.random.randrange(2**31))))

    def compound(self, depth):
        name, fields = next(self.names), self.fields(depth)
        members = {field: f"{type.name} {field};" for field, type in fields.items()}
        if self.chance(0.2):
            element = self.pick(self.integer("short", 16, True), self.floating("float"))
            count = self.pick(1, 2, 3, 5)
            fields["row"] = self.listed("", element, [count], "{%s}")
            members["row"] = f"{element.name} row[{count}];"
        if self.chance(0.15):
            fields["bits"], members["bits"] = self.integer("", 5, True), "int bits : 5;"
        packed = "__attribute__((packed))" if self.chance(0.08) and self.can_pack(fields) else ""
        self.declarations.append(
            f"typedef struct {packed} {name} {{ {' '.join(members.values())} }} {name};")
        return self.record(name, fields, self.literal(name))

    def can_pack(self, fields):
        return True

    def literal(self, name):
        return f"({name}){{%s}}"

    def hidden(self, type, source):
        """Most values are hidden from the optimiser."""
        if self.chance(0.25):
            return source
        return f"({{ {type.name} v = {source}; ESCAPE(v); v; }})"

    def use(self, type, name):
        return self.pick(f"{self.pick('ESCAPE', 'LOOK')}({name});",
                         f"{{ {type.name} copy = {name}; ESCAPE(copy); }}",
                         f"{{ {type.name} copy = {name}; ESCAPE(copy); }}", "",
                         f"{name} = {type.make()[0]}; ESCAPE({name});")

    def function(self, name, number):
        types = {f"p{i}": type for i, type in enumerate(self.parameter_types())}
        values = {parameter: type.make() for parameter, type in types.items()}
        result = self.type() if self.chance(0.9) else None
        source, shown = result.make() if result else ("", NOTHING)
        self.calls[name] = Call({key: value[1] for key, value in values.items()}, shown)
        self.declarations.append(
            f"{self.pick('static ', '')}__attribute__((noinline)) "
            f"{result.name if result else 'void'} {name}"
            f"({', '.join(f'{type.name} {key}' for key, type in types.items()) or 'void'}) {{\n"
            f"sink = {number}; {' '.join(self.use(type, key) for key, type in types.items())}\n"
            f"return {self.hidden(result, source) if result else ''}; }}")
        call = f"{name}({', '.join(self.hidden(types[key], values[key][0]) for key in types)})"
        if isinstance(shown, dict) and "m0" in shown and self.chance(0.2):
            call = f"{{ __typeof__((({result.name} *)0)->m0) r = {call}.m0; ESCAPE(r); }}"
        elif result and self.chance(0.85):
            call = f"{{ {result.name} r = {call}; ESCAPE(r); }}"
        self.declarations.append(
            f"__attribute__((noinline)) void call{number}(void) {{ {call}; sink = 0; }}")
        return f"call{number}();"

    def program(self, declarations, statements):
        return f"""{self.head}
            #ifdef __SIZEOF_INT128__
            typedef __int128 wide;
            #else
            typedef long long wide;
            #endif
            #define ESCAPE(x) __asm__ volatile("" : : "r"(&(x)) : "memory")
            #define LOOK(x) look(&(x))
            __attribute__((weak)) void look(const void *pointer) {{}}
            volatile int sink;
            {declarations}
            int main(void) {{ {statements} }}"""


class Cxx(C):
    suffix = ".cc"
    head = C.head + """
        #include <string>
        #include <string_view>
        struct Empty {};
        struct Owner { long id; ~Owner() { __asm__ volatile(""); } };
        struct Copied { int id; Copied(int n) : id(n) {} Copied(const Copied &o) : id(o.id) {}
                        Copied &operator=(const Copied &) = default; };
        struct Base { int id; };
        struct Derived : Base { short more; };"""

    def scalar(self):
        if self.chance(0.75):
            return super().scalar()
        number = self.integer("int", 31, True)
        return self.pick(
            self.text("std::string", 'std::string("{}")'), Type("Empty", lambda: ("Empty{}", {})),
            self.text("std::string_view", 'std::string_view("{}")'),
            self.record("Owner", {"id": number}, "Owner{%s}"),
            self.record("Copied", {"id": number}, "Copied(%s)"),
            self.record("Derived", {"id": number, "more": self.integer("", 16, True)},
                        "Derived{%s}"))

    def can_pack(self, fields):
        return all("int" in type.name for type in fields.values())

    def literal(self, name):
        return f"{name}{{%s}}"


class Rust(Language):
    suffix = ".rs"

    def scalar(self):
        bits, is_signed = self.pick(8, 16, 32, 32, 64, 64), self.chance(0.5)
        name = f"{'i' if is_signed else 'u'}{bits}"
        if self.chance(0.55):
            return self.integer(name, bits, is_signed, lambda n: f"{n}{name}")
        return self.pick(
            self.floating("f32", "{}f32".format), self.floating("f64", "{}f64".format),
            self.boolean("bool"), self.pointer("*const u8", "{}usize as *const u8"),
            self.text("&'static str"), self.text("String", 'String::from("{}")'),
            self.simple("char", lambda: self.pick(*"az"), "'{}'".format, ord),
            self.simple("Colour", lambda: self.pick("Red", "Green", "Blue"), "Colour::{}".format),
            self.simple("Side", lambda: self.pick("Left", "Right"), "Side::{}".format),
            self.pick(self.simple("u128", lambda: self.random.randrange(2**31), "{}u128".format),
                      self.text("Box<str>", 'Box::<str>::from("{}")'),
                      Type("()", lambda: ("()", {}))))

    def variant(self, path, name, types, has_names=False):
        if not types:
            return Type(name, lambda: (path, name))
        if has_names:
            fields = {f"m{i}": type for i, type in enumerate(types)}
            inside = self.record("", fields, f"{path} {{ %s }}", "{name}: {value}")
            members = ", ".join(f"{key}: {type.name}" for key, type in fields.items())
            text = f"{name} {{ {members} }}"
        else:
            inside = self.record("", dict(enumerate(types)), f"{path}(%s)")
            text = f"{name}({', '.join(type.name for type in types)})"

        def make():
            source, shown = inside.make()
            if not has_names:
                shown = list(shown.values()) if len(shown) > 1 else shown[0]
            return source, {name: shown}
        return Type(text, make)

    def struct(self, fields, attribute):
        name = next(self.names)
        self.declarations.append(
            f"{attribute} pub struct {name} "
            f"{{ {', '.join(f'{key}: {type.name}' for key, type in fields.items())} }}")
        return self.record(name, fields, f"{name} {{ %s }}", "{name}: {value}")

    def one_of(self, name, variants):
        return Type(name, lambda: self.pick(*variants).make())

    def compound(self, depth):
        kind = self.pick("struct", "struct", "tuple", "array", "slice", "option", "option",
                         "result", "enum")
        name, first = next(self.names), self.type(depth)
        if kind == "struct":
            return self.struct(self.fields(depth), self.pick("", "", "#[repr(C)]"))
        if kind == "tuple":
            fields = self.fields(depth, "__")
            return self.record(f"({''.join(f'{type.name},' for type in fields.values())})", fields,
                               "(%s,)")
        if kind == "array":
            count = self.pick(1, 2, 3)
            return self.listed(f"[{first.name}; {count}]", first, [count], "[%s]")
        if kind == "slice":
            return self.pick(
                self.listed(f"Vec<{first.name}>", first, [0, 1, 3], "vec![%s]"),
                self.listed(f"&'static [{first.name}]", first, [0, 1, 3], "leak(vec![%s])"))
        if kind == "option":
            return self.one_of(f"Option<{first.name}>", [self.variant("None", "None", []),
                                                         *[self.variant("Some", "Some",
                                                                        [first])] * 2])
        if kind == "result":
            second = self.pick(first, self.type(depth))
            return self.one_of(f"Result<{first.name}, {second.name}>", [
                self.variant("Ok", "Ok", [first]), self.variant("Err", "Err", [second])])
        variants = [self.variant(f"{name}::V{i}", f"V{i}", self.types(depth, (0, 1, 1, 2)) if i
                                 else [first], self.chance(0.3))
                    for i in range(self.pick(1, 2, 3, 4))]
        self.declarations.append(
            f"pub enum {name} {{ {', '.join(variant.name for variant in variants)} }}")
        return self.one_of(name, variants)

    def hidden(self, type, source):
        return source if self.chance(0.25) else f"hide::<{type.name}>({source})"

    def use(self, type, name):
        return self.pick(f"escape(&{name});", f"hide({name});", f"hide({name});", "",
                         f"{name} = {type.make()[0]}; escape(&{name});")

    def c_type(self, depth=0):
        if self.chance([0.5, 0.25, 0][depth]):
            fields = {f"m{i}": self.c_type(depth + 1) for i in range(self.pick(1, 2, 2, 3, 4))}
            return self.struct(fields, "#[repr(C)]")
        return next(type for type in iter(self.scalar, None)
                    if type.name[0] in "iufb*" and type.name != "u128")

    def function(self, name, number):
        is_c = self.chance(0.12)
        types = {f"p{i}": self.c_type() if is_c else type
                 for i, type in enumerate(self.parameter_types())}
        values = {parameter: type.make() for parameter, type in types.items()}
        result = self.c_type() if is_c else self.type()
        source, shown = result.make()
        self.calls[name] = Call({key: value[1] for key, value in values.items()},
                                NOTHING if result.name == "()" else shown)
        self.declarations.append(
            f"""#[inline(never)] pub {'extern "C" ' * is_c}fn {name}"""
            f"({', '.join(f'mut {key}: {type.name}' for key, type in types.items())}) "
            f"-> {result.name} {{\nhide({number}); "
            f"{' '.join(self.use(type, key) for key, type in types.items())}\n"
            f"{self.hidden(result, source)} }}")
        # A function whose address is taken keeps its signature.
        callee = f"hide({name} as fn({', '.join('_' * len(types))}) -> {result.name})" if (
            not is_c and self.chance(0.2)) else name
        call = f"{callee}({', '.join(self.hidden(types[key], values[key][0]) for key in types)})"
        if isinstance(shown, dict) and "__1" in shown and self.chance(0.4):
            call += ".1"
        elif result.name.startswith("Option") and self.chance(0.2):
            call += ".is_some()"
        self.declarations.append(f"#[inline(never)] fn call{number}() {{ "
                                 f"{f'hide({call})' if self.chance(0.85) else call}; hide(0); }}")
        return f"call{number}();"

    def program(self, declarations, statements):
        return f"""#![allow(warnings)]
            pub enum Colour {{ Red = -3, Green = 5, Blue = 300 }}
            pub enum Side {{ Left, Right }}
            #[inline(always)] fn escape<T>(x: &T) {{
                unsafe {{ std::arch::asm!("/* {{0}} */", in(reg) x as *const T, options(nostack)) }}
            }}
            #[inline(always)] fn hide<T>(mut x: T) -> T {{ escape(&&mut x); x }}
            fn leak<T>(items: Vec<T>) -> &'static [T] {{ items.leak() }}
            {declarations}
            fn main() {{ {statements} }}"""


class Go(Language):
    suffix = ".go"

    def scalar(self):
        bits, is_signed = self.pick(8, 16, 32, 64, 64), self.chance(0.5)
        name = f"{'' if is_signed else 'u'}int{bits}"
        if self.chance(0.5):
            return self.integer(name, bits, is_signed)
        return self.pick(
            self.floating("float32"), self.floating("float64"), self.boolean("bool"),
            self.text("string"), self.text("string"), self.text("Name"),
            self.pointer("*int", "(*int)(unsafe.Pointer(uintptr({})))"),
            Type("error", lambda: ("nil", {"tab": "0x0", "data": "0x0"})),
            self.pick(Type("struct{}", lambda: ("struct{}{}", {})),
                      Type("func()", lambda: ("nil", "0x0")),
                      Type("map[int]int", lambda: ("nil", "0x0")),
                      Type("complex128", lambda: ("1 + 2i", None))))

    def compound(self, depth):
        if self.chance(0.45):
            count, element = self.pick("", "", 1, 2, 3), self.type(depth)
            name = f"[{count}]{element.name}"
            return self.listed(name, element, [count] if count else [0, 1, 3], name + "{%s}")
        name, fields = next(self.names), self.fields(depth)
        self.declarations.append(
            f"type {name} struct {{ {'; '.join(f'{key} {t.name}' for key, t in fields.items())} }}")
        return self.record(name, fields, name + "{%s}")

    def use(self, type, name, number):
        copy = f"kept{number}{name}"
        self.declarations.append(f"var {copy} {type.name}")
        return self.pick(f"{copy} = {name}", f"{copy} = {name}", f"pause(); {copy} = {name}", "",
                         f"escaped = &{name}", f"{name} = {type.make()[0]}; look(&{name})")

    def function(self, name, number):
        types = {f"p{i}": type for i, type in enumerate(self.parameter_types())}
        values = {parameter: type.make() for parameter, type in types.items()}
        blank = {key for key in types if self.chance(0.06)}
        results = self.types(0, (0, 1, 1, 1, 2, 2, 3, 5))
        returned = [type.make() for type in results]
        labels = [f"r{i}" for i in range(len(results))]
        written = [""] * len(results)
        if self.chance(0.4):
            written = [self.pick(f"out{i}", f"out{i}", "_") for i in range(len(results))]
            labels = [label if word == "_" else word for label, word in zip(labels, written)]
        shown = dict(zip(labels, (value[1] for value in returned)))
        self.calls[name] = Call(
            {key: value[1] for key, value in values.items() if key not in blank},
            NOTHING if not results else shown if len(results) > 1 else returned[0][1])
        form = self.pick("plain", "plain", "plain", "inlinable", "method", "generic")
        parameters = [f"{'_' if key in blank else key} {type.name}" for key, type in types.items()]
        body = [self.use(type, key, number) for key, type in types.items() if key not in blank]
        if form != "inlinable" and self.chance(0.2):
            body.append("defer pause()")
        self.declarations.append(
            f"{'' if form == 'inlinable' else '//go:noinline'}\n"
            f"func {'(Name) ' * (form == 'method')}{name}{'[X any]' * (form == 'generic')}"
            f"({', '.join(parameters)}) "
            f"({', '.join(f'{word} {type.name}' for word, type in zip(written, results))}) {{\n"
            f"sink = {number}\n" + "\n".join(body) +
            f"\nreturn {', '.join(value[0] for value in returned)}\n}}")
        if form == "inlinable":
            self.declarations.append(f"var through{number} = {name}")
        callee = {"inlinable": f"through{number}", "method": f'Name("x").{name}',
                  "generic": f"{name}[int]"}.get(form, name)
        self.declarations.append(f"//go:noinline\nfunc call{number}() {{ {callee}"
                                 f"({', '.join(value[0] for value in values.values())}) }}")
        return f"call{number}()"

    def program(self, declarations, statements):
        return (f'package main\nimport "unsafe"\ntype Name string\nvar sink int\n'
                f"var escaped any\nvar _ unsafe.Pointer\n//go:noinline\nfunc pause() {{}}\n"
                f"//go:noinline\nfunc look(p any) {{}}\n{declarations}\n"
                f"func main() {{\n{statements}\n}}\n")


class Tally:
    """Counts numbers and strings, as they stand alone or in a struct, a list or a variant."""

    def __init__(self):
        self.counts, self.wrong = collections.Counter(), []

    def leaves(self, value):
        parts = value.values() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in self.leaves(part)] if isinstance(
            value, (dict, list)) else [value]

    def compare(self, where, shown, expected):
        if shown is None:
            self.counts.update("null float" if isinstance(leaf, float) else "null"
                               for leaf in self.leaves(expected))
        elif isinstance(expected, dict) and isinstance(shown, dict) and (
                shown.keys() == expected.keys()):
            for key in expected:
                self.compare(f"{where}.{key}", shown[key], expected[key])
        elif isinstance(expected, list) and isinstance(shown, list) and len(shown) == len(expected):
            for index, pair in enumerate(zip(shown, expected)):
                self.compare(f"{where}[{index}]", *pair)
        elif shown == expected:
            self.counts["right"] += 1
        else:
            self.wrong.append(f"{where} is {shown}, and not {expected}")

    def share(self, kind):
        return self.counts[kind] / sum(self.counts.values())


def tally_of(language, hits):
    """Compares the entry and the return of each function with what it was given."""
    tally, seen = Tally(), set()
    for hit in hits:
        name = re.search(r"fn\d+_", hit["probe"])[0]
        call, is_return = language.calls[name], hit["probe"].endswith("%return")
        if re.search(r"\.(func|deferwrap)\d|\[int\]", hit["probe"]):
            continue  # Go's wrappers
        seen.add((name, is_return))
        if is_return and call.result is not NOTHING:
            tally.compare(f"{name} $retval", hit["args"]["retval"], call.result)
        elif not is_return:
            # rustc forgets some names, and then the parameter goes by its position.
            shown = {f"p{int(key[3:]) - 1}" if key.startswith("arg") else key: value
                     for key, value in hit["args"].items()}
            assert shown.keys() <= call.parameters.keys(), name
            for key, expected in call.parameters.items():
                tally.compare(f"{name} {key}", shown.get(key), expected)
    assert len(seen) == 2 * len(language.calls)
    return tally
