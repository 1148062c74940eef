// SPDX-License-Identifier: GPL-2.0-only
// Exceptions and longjmp() across frames that the tests probe. It prints "50 caught, sum 5000".
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#define PROBED __attribute__((noipa))

namespace shop {
PROBED int price(int item)
{
	std::string name(100, 'x');

	if (item % 2)
		throw std::runtime_error(name);
	return item;
}

PROBED int price(const char *)
{
	return 7;
}

PROBED int forward(int item)
{
	return price(item);
}

// Its handler, with a return of its own, may lie outside the function's range.
PROBED int price_or_zero(int item)
{
	try {
		return price(item) + 1;
	} catch (const std::exception &) {
		return 0;
	}
}
}

static std::jmp_buf back;

extern "C" PROBED void jump(int really)
{
	if (really)
		std::longjmp(back, 1);
}

static int refuse(const void *, const void *)
{
	throw 1;
}

int main()
{
	int caught = 0, sum = shop::price("") + 43, pair[2] = {};

	for (int i = 0; i < 100; i++) {
		sum += shop::price_or_zero(i);
		try {
			sum += shop::forward(i);
		} catch (const std::exception &) {
			caught++;
		}
	}
	try {
		std::qsort(pair, 2, sizeof(int), refuse);
	} catch (int) {
	}
	if (!setjmp(back))
		jump(1);
	jump(0);
	std::printf("%d caught, sum %d\n", caught, sum);
}
