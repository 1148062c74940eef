// SPDX-License-Identifier: GPL-2.0-only
/*
 * Leaks 100 bytes, installs a seccomp filter without the C library, leaks 1,000 more from a deep
 * stack, and fills the ring. The filter kills for all that malloc() does not need. -DSTRICT takes
 * strict mode, -DCOMPUTED hides the call's number, and -DLIBRARY does it all in a constructor.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../../core/lib/freestanding/system_call.h"

#define ALLOW(name)                                            \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

#ifdef COMPUTED
static volatile long seccomp_number = SYS_seccomp;
#else
static const long seccomp_number = SYS_seccomp;
#endif

static void *volatile kept;

static __attribute__((noinline)) void leak(size_t size, int depth)
{
	volatile char room[8192];

	room[0] = 0;
	if (depth)
		leak(size, depth - 1);
	else
		kept = malloc(size);
	room[1] = room[0];
}

static long install_filter(void)
{
#ifdef STRICT
	return system_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
#else
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		ALLOW(read),
		ALLOW(write),
		ALLOW(exit),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };

	return system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) ?:
		       system_call(seccomp_number, SECCOMP_SET_MODE_FILTER, 0, &filter);
#endif
}

static void await_test(void)
{
	char byte = '\n';

	if (getenv("AWAITS") && (write(1, &byte, 1) != 1 || read(0, &byte, 1) < 0))
		abort();
}

#ifdef LIBRARY
static __attribute__((constructor)) int start(void)
#else
int main(void)
#endif
{
	await_test();
	leak(100, 0);
	if (install_filter())
		abort();
	leak(1000, 9);
	for (int i = 0; i < 50000; i++)
		free(kept = malloc(1));
	await_test();
	return (int)system_call(SYS_exit, write(1, "ran\n", 4) != 4);
}
