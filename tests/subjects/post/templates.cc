// SPDX-License-Identifier: MIT
// Library templates inline many levels deep.
#include <algorithm>
#include <vector>

int main(int argc, char **)
{
	std::vector<int> numbers;

	for (int i = 0; i < 20 * argc; i++)
		numbers.push_back(i * 7 % 13);
	std::sort(numbers.begin(), numbers.end());
	return numbers.at(0);
}
