// Functions that exceptions pass through, with C++ names.
#include <cstdio>
#include <stdexcept>

namespace shop
{
struct Till {
	int total = 0;
	__attribute__((noinline)) int add(int price);
	__attribute__((noinline)) int add(int price, int count);
	__attribute__((noinline)) int operator+(int tip) const;
};

int Till::add(int price)
{
	if (price < 0)
		throw std::invalid_argument("price");
	return total += price;
}

int Till::add(int price, int count)
{
	try {
		return add(price * count) + 1000;
	} catch (const std::invalid_argument &) {
		return -1;
	}
}

int Till::operator+(int tip) const
{
	return total + tip;
}
} // namespace shop

int main(int argc, char **)
{
	shop::Till till;
	int first = till.add(2 * argc, 3 * argc), second = till.add(-argc, argc);
	try {
		till.add(-5 * argc);
	} catch (const std::exception &) {
		std::puts("caught");
	}
	std::printf("%d %d %d\n", first, second, till + argc);
}
