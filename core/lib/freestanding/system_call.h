/* SPDX-License-Identifier: GPL-2.0-only */
/* System calls without a C library. They return a negative errno, and leave errno alone. */
#ifndef MEMPROF_CORE_LIB_FREESTANDING_SYSTEM_CALL_H
#define MEMPROF_CORE_LIB_FREESTANDING_SYSTEM_CALL_H

static inline long system_call6(long number, long a, long b, long c, long d, long e, long f)
{
#ifdef __x86_64__
	register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#else
	register long x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
	register long x8 __asm__("x8") = number;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8)
			 : "memory");
	return x0;
#endif
}

#define SYSTEM_CALL(number, a, b, c, d, e, f, ...) \
	system_call6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define system_call(...) SYSTEM_CALL(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

#endif
