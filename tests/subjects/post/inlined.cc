// SPDX-License-Identifier: MIT
namespace shapes
{
static volatile int sink;

static inline __attribute__((always_inline)) void store(int value)
{
	sink = value; // the store
}

__attribute__((noinline)) int area(int side)
{
	store(side); // the inlined call
	return side * side;
}
} // namespace shapes

int main(int argc, char **)
{
	return shapes::area(argc) - 1;
}
