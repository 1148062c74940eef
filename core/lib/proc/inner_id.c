// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/file.h"
#include "core/lib/proc/inner_id.h"

/* NSpid lists the thread's id in each namespace, and ends with the innermost. */
int proc_inner_id(int pid, int tid)
{
	auto_buf struct buf status = {};
	char *line = NULL;

	if (!file_read(&status, "/proc/%d/task/%d/status", pid, tid))
		line = strstr(buf_string(&status), "\nNSpid:\t");
	if (!line)
		return tid;
	*strchrnul(line + 1, '\n') = '\0';
	return (int)strtol(strrchr(line, '\t'), NULL, 10);
}
