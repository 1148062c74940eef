// SPDX-License-Identifier: GPL-2.0-only
// The library of passed.c.
#include <ucontext.h>

static ucontext_t contexts[2];
static int current;

extern "C" void throw_one()
{
	throw 1;
}

extern "C" int catches(int (*function)())
{
	try {
		return function();
	} catch (int thrown) {
		return thrown;
	}
}

extern "C" void coroutine_start(void (*function)())
{
	static char stack[1 << 16];

	getcontext(&contexts[1]);
	contexts[1].uc_stack.ss_sp = stack;
	contexts[1].uc_stack.ss_size = sizeof(stack);
	makecontext(&contexts[1], function, 0);
}

extern "C" void coroutine_switch()
{
	current = !current;
	swapcontext(&contexts[!current], &contexts[current]);
}
