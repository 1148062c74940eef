/* SPDX-License-Identifier: GPL-2.0-only */
/* Leaves out the calls of the parts that are not in the tree yet. */
#ifndef MEMPROF_PROFILERS_ANALYZE_PENDING_H
#define MEMPROF_PROFILERS_ANALYZE_PENDING_H

#define blame_find blame_scan

#endif
