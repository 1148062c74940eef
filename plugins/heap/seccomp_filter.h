/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells beforehand what a seccomp filter would do to a call. */
#ifndef MEMPROF_PLUGINS_HEAP_SECCOMP_FILTER_H
#define MEMPROF_PLUGINS_HEAP_SECCOMP_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>

/* False too for a filter that the kernel would refuse. */
bool filter_allows(const struct sock_fprog *filter, const struct seccomp_data *call);

#endif
