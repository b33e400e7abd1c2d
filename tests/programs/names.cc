// C++ names that a profile has to qualify, with and without a mangled name in the DWARF.
#define INLINED inline __attribute__((always_inline))

static volatile int sink;

namespace
{
INLINED int hidden(int x)
{
	sink = x;
	return sink + 1;
}
} // namespace

namespace shapes
{
static INLINED int file_local(int x)
{
	sink = x * 3;
	return hidden(sink);
}

template <typename T> struct Box {
	T value;
	INLINED T doubled() const
	{
		sink = value;
		return file_local(value) * 2;
	}
};

struct Solver {
	int solve(int x);
	int solve(double x);
};

__attribute__((noinline)) int Solver::solve(int x)
{
	return Box<int>{x}.doubled();
}

__attribute__((noinline)) int Solver::solve(double x)
{
	return hidden(static_cast<int>(x));
}

template <typename T> __attribute__((noinline)) T twice(T x)
{
	sink = x;
	return x + x;
}
} // namespace shapes

int main(int argc, char **)
{
	shapes::Solver solver;
	return solver.solve(argc) + solver.solve(argc * 0.5) + shapes::twice(argc) == -1;
}
