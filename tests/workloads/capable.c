// SPDX-License-Identifier: GPL-2.0-only
/* capable UID [CAP_NAME...] -- COMMAND: what systemd's User= and AmbientCapabilities= do. */
#include <err.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int capability_named(const char *name)
{
	static const char *const names[] = {
		[CAP_DAC_OVERRIDE] = "CAP_DAC_OVERRIDE",
		[CAP_SYS_PTRACE] = "CAP_SYS_PTRACE",
		[CAP_PERFMON] = "CAP_PERFMON",
		[CAP_BPF] = "CAP_BPF",
	};

	for (int number = 0; number <= CAP_BPF; number++) {
		if (names[number] && strcmp(names[number], name) == 0)
			return number;
	}
	errx(2, "unknown capability %s", name);
}

int main(int argc, char **argv)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
	unsigned int user = strtoul(argv[1], NULL, 10);
	char **end = argv + 2;

	for (; strcmp(*end, "--") != 0; end++) {
		int number = capability_named(*end);
		struct __user_cap_data_struct *set = &sets[CAP_TO_INDEX(number)];

		set->permitted |= 1U << number % 32;
		set->inheritable = set->permitted;
	}
	if (prctl(PR_SET_KEEPCAPS, 1) || setgroups(0, NULL) || setgid(user) || setuid(user) ||
	    syscall(SYS_capset, &header, sets))
		err(1, "cannot become user %u", user);
	for (char **name = argv + 2; name < end; name++) {
		if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability_named(*name), 0, 0))
			err(1, "cannot keep %s", *name);
	}
	execvp(end[1], end + 1);
	err(127, "%s", end[1]);
}
