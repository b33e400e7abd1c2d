// Calls functions with C++'s strings.
#include <string>
#include <string_view>

volatile size_t sink;

__attribute__((noinline)) std::string serve(const std::string &path, std::string_view view,
					    std::string copy, const std::string *pointer)
{
	sink = view.size() + view[0] + pointer->size();
	return path + copy;
}

__attribute__((noinline)) int parse(int n)
{
	return sink = n;
}

int main()
{
	for (const char *path : {"/index", "/gone", "/index", ""}) {
		std::string longer = "a text that is too long for the string itself";
		sink = serve(path, "seen", "!", &longer).size();
	}
	return parse(0);
}
