// SPDX-License-Identifier: MIT
// An exception passes a destructor on its way up.
#include <cstdio>

namespace shapes
{
struct Box {
	int size;
	__attribute__((noinline)) ~Box()
	{
		std::printf("dropped %d\n", size);
	}
};

__attribute__((noinline)) bool operator<(const Box &a, const Box &b)
{
	if (a.size == b.size)
		throw 42;
	return a.size < b.size;
}
} // namespace shapes

int main(int argc, char **)
{
	try {
		shapes::Box a{ 2 }, b{ argc };

		return a < b;
	} catch (int code) {
		std::printf("caught %d\n", code);
	}
	return 0;
}
