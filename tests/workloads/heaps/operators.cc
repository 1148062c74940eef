// SPDX-License-Identifier: GPL-2.0-only
// A program, or a library, that leaks 127 bytes in 4 blocks through operator new.
#include <cstdio>
#include <cstdlib>
#include <new>

struct alignas(64) Line {
	char bytes[64];
};

static void *volatile sink;
static volatile size_t too_much = ~0UL / 4;

#ifdef REPLACED
// The runtime's other operators must still lead to these two.
static char arena[4096];
static size_t used;

void *operator new(size_t size)
{
	if (size > sizeof(arena))
		throw std::bad_alloc();
	used += 256;
	return arena + used;
}

void operator delete(void *) noexcept
{
}
#endif

extern "C" void run()
{
	delete[] static_cast<char *>(sink = new char[200]);
	delete static_cast<long *>(sink = new long);
	delete static_cast<Line *>(sink = new Line);
	try {
		sink = new char[too_much];
		abort();
	} catch (const std::bad_alloc &) {
	}
	sink = new char;
	sink = new char[30];
	sink = new (std::nothrow) char[32];
	sink = new Line;
}

int main()
{
	run();
}
