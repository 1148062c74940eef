/* SPDX-License-Identifier: GPL-2.0-only */
/* As much of a heap recording as a page can hold, as the JSON that page/import/heap.js reads. */
#ifndef MEMPROF_PROFILERS_TOOLS_VIEW_HEAP_SUMMARY_H
#define MEMPROF_PROFILERS_TOOLS_VIEW_HEAP_SUMMARY_H

#include "profilers/tools/view/attachment.h"

int heap_summarize(const char *path, bool shows_arguments, struct attachment *attachment);

#endif
