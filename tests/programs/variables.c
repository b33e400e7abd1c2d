// Every variable or member here that is named NAME_K holds ticket * 100 + K from the moment it is
// assigned, where `ticket` is what that global held when its function was called. No two calls
// have the same ticket, so a value left over from another call cannot pass. It is C, and C++.
#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

volatile long ticket, sink;
volatile int rounds = 2;

struct pair {
	long a_1, b_2;
};
struct halves {
	int low_3, high_4;
};
struct mixed {
	double real;
	long whole_5;
};
struct large {
	long first_6, second_7, third_8;
};

INLINE long next(void)
{
	ticket = ticket + 1;
	return ticket * 100;
}

OPAQUE void clobber(void)
{
	for (int i = 0; i < rounds; i++)
		sink = sink + i;
	__asm__ volatile("" ::: "ax", "bx", "cx", "dx", "si", "di", "memory");
}

OPAQUE void fill(long *out, long value)
{
	*out = value;
}

OPAQUE long leaf(long a_0, int b_1)
{
	long sum_2 = a_0 + 2;
	sink = b_1;
	return sum_2;
}

OPAQUE long many(long a_0, int b_1, short c_2, double real, long d_3, long e_4, long f_5, long g_6,
		 int h_7, long long i_8)
{
	clobber();
	return a_0 + b_1 + c_2 + (real > 0) + d_3 + e_4 + f_5 + g_6 + h_7 + (long)i_8;
}

OPAQUE struct large structs(struct pair pair, struct halves halves, struct mixed mixed,
			    struct large large, long a_9, long b_10)
{
	struct large result;
	result.first_6 = pair.a_1 + 5;
	clobber();
	result.second_7 = halves.low_3 + 4;
	result.third_8 = mixed.whole_5 + 3;
	sink = pair.b_2 + halves.high_4 + large.first_6 + large.third_8 + a_9 + b_10;
	struct large copy = result;
	sink = copy.first_6;
	return sink ? copy : result;
}

INLINE long inlined(long a_11)
{
	long b_12 = a_11 + 1;
	clobber();
	sink = b_12;
	return a_11;
}

// Its argument is dead after the first statement, and known only from its callers.
OPAQUE void forgetful(long dead_0)
{
	sink = dead_0;
	clobber();
	sink = 0;
}

OPAQUE void relay(long passed_0)
{
	forgetful(passed_0);
	sink = 0;
}

OPAQUE void pong(long a_0, int left);

// Reached again by tail calls, so what its caller passed says nothing.
OPAQUE void ping(long a_0, int left)
{
	sink = a_0;
	clobber();
	if (left)
		pong(next(), left - 1);
}

OPAQUE void pong(long a_0, int left)
{
	sink = a_0;
	ping(next(), left);
}

// Compilers may give it a convention of its own.
static NOINLINE long local(long unused_0, long used_1, long also_2)
{
	(void)unused_0;
	clobber();
	return used_1 + also_2;
}

OPAQUE long computed(long a_0)
{
	long divided_1 = (a_0 * 3 + 3) / 3, flipped_2 = ~(-a_0) + 3,
	     shifted_3 = (a_0 >> 2 << 2) | 3;
	long chosen_4 = a_0 > 0 ? a_0 + 4 : -a_0, remainder_0 = a_0 - a_0 % 100;
	int narrow_5 = (short)(a_0 + 5);
	(void)divided_1, (void)flipped_2, (void)shifted_3, (void)chosen_4, (void)remainder_0;
	(void)narrow_5;
	clobber();
	return a_0;
}

OPAQUE long scopes(long a_0, int depth)
{
	long late_1, filled_2;
	register long held_3 = a_0 + 3;
	clobber();
	late_1 = a_0 + 1;
	fill(&filled_2, a_0 + 2);
	for (int i = 0; i < rounds; i++) {
		long inner_4 = a_0 + 4;
		sink = inner_4 + inlined(a_0 + 11);
	}
	switch (depth + rounds) {
	case 0:
		return 1;
	case 1:
		sink = 7;
		break;
	case 2: {
		long only_5 = a_0 + 5;
		clobber();
		sink = only_5;
		break;
	}
	case 3: {
		long other_6 = a_0 + 6;
		sink = scopes(next(), depth - 1);
		sink = other_6;
		break;
	}
	case 4:
		sink = scopes(next(), depth - 1) + 1;
		break;
	case 5:
		return 9;
	}
	return late_1 + filled_2 + held_3;
}

OPAQUE void look(const long *values)
{
	sink = values[1];
}

INLINE void with_array(long a)
{
	long all_1[3] = {a + 1, a + 1, a + 1};
	look(all_1);
}

// The compiler may give its arrays the same place.
OPAQUE void arrays(long a_0)
{
	for (int i = 0; i < rounds; i++) {
		long all_2[3] = {a_0 + 2, a_0 + 2, a_0 + 2};
		look(all_2);
	}
	with_array(a_0);
}

OPAQUE long aligned(long a_0, int length)
{
	long wide_1 __attribute__((aligned(64)));
	volatile char *grown = (char *)__builtin_alloca(length);
	fill(&wide_1, a_0 + 1);
	grown[0] = 1;
	return wide_1 + a_0;
}

#ifdef __cplusplus
struct owner {
	long kept_1;
	~owner()
	{
		sink = 0;
	}
};

OPAQUE owner by_hidden_pointer(owner held, long after_2)
{
	sink = held.kept_1;
	return owner{after_2};
}
#endif

// Its own variables are the callees' arguments, and are not checked.
OPAQUE void run(void)
{
	long t = next();
	sink = leaf(t, (int)t + 1);
	t = next();
	sink = many(t, (int)t + 1, (short)(t + 2), 1.5, t + 3, t + 4, t + 5, t + 6, (int)t + 7,
		    t + 8);
	t = next();
	struct pair pair = {t + 1, t + 2};
	struct halves halves = {(int)t + 3, (int)t + 4};
	struct mixed mixed = {2.5, t + 5};
	struct large large = {t + 6, t + 7, t + 8};
	sink = structs(pair, halves, mixed, large, t + 9, t + 10).third_8;
	t = next();
	forgetful(t);
	sink = t;
	t = next();
	relay(t);
	sink = t;
	t = next();
	ping(t, 2);
	sink = t;
	t = next();
	sink = local(t, t + 1, t + 2);
	sink = computed(next());
	arrays(next());
	sink = scopes(next(), 2);
	sink = aligned(next(), rounds * 20);
#ifdef __cplusplus
	t = next();
	sink = by_hidden_pointer(owner{t + 1}, t + 2).kept_1;
#endif
}

int main(void)
{
	__asm__ volatile("int3"); // the tracer steps from here
	run();
	run();
	sink = 0;
	return 0;
}
