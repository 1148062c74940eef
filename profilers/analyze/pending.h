/* SPDX-License-Identifier: GPL-2.0-only */
/* Leaves out the calls of the parts that are not in the tree yet. */
#ifndef MEMPROF_PROFILERS_ANALYZE_PENDING_H
#define MEMPROF_PROFILERS_ANALYZE_PENDING_H

#if !__has_include("profilers/analyze/blame.c")
#undef auto_blame
#define auto_blame
#define blame_ask(...) 0
#define blame_find(...) 0
#define blame_save(blame, folder) (!(folder))
#define blame_get(...) NULL
#define culprit_describe(...) ((void)0)
#endif
#if !__has_include("profilers/analyze/compare.c")
#undef auto_comparison
#define auto_comparison
#define comparison_make(...) mp_usage_error("--compare is not built yet")
#define comparison_put_findings(...) ((void)0)
#define comparison_save(...) 0
#define comparison_gate(...) 0
#endif
#if !__has_include("profilers/analyze/baseline.c")
#define baseline_save(...) mp_usage_error("--baseline is not built yet")
#endif
#if !__has_include("profilers/analyze/report.c")
#define report_write(...) 0
#endif

#endif
