// SPDX-License-Identifier: GPL-2.0-only
/* Of a thousand writes to a limit, one is the end of a name that is too long. */
#include "tests/workloads/common.h"

struct {
	char name[16];
	int max_orders;
} config;

static VISIBLE void set_limit(int orders)
{
	config.max_orders = orders;
}

static VISIBLE void set_name(const char *name)
{
	for (char *to = config.name; *name; to++, name++)
		*(volatile char *)to = *name; /* the overflow */
}

static VISIBLE void reload(int round)
{
	set_limit(10 + round % 50);
	set_name(round == 700 ? "north-warehouse-b" : "north");
}

int main(void)
{
	for (int round = 0; round < 1000; round++)
		reload(round);
	return 0;
}
