// An interpreter in C++, whose names are in strings and behind references.
#include <ctime>
#include <experimental/string_view>
#include <string>

namespace toy
{
struct Named {
	std::string name;
};

struct Function : Named {
	enum class Kind { Native, Script } kind = Kind::Script;
	std::experimental::string_view file{"main.toy.bak", 8};
};

struct Vm {
	const char *label = "vm";
	static int count;
	void run(const Function &function);
};

int Vm::count = 7;

void Vm::run(const Function &function)
{
	while (std::clock() < CLOCKS_PER_SEC / 5)
		for (volatile int i = 0; i < 100000 && function.kind == Function::Kind::Script;)
			i = i + 1;
}
} // namespace toy

int main()
{
	toy::Function function;
	function.name = "longer than what fits in the string itself";
	toy::Vm().run(function);
}
