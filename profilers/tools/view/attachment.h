/* SPDX-License-Identifier: GPL-2.0-only */
/* A file inside the page: a script element with its name, and base64 of its gzip. */
#ifndef MEMPROF_PROFILERS_TOOLS_VIEW_ATTACHMENT_H
#define MEMPROF_PROFILERS_TOOLS_VIEW_ATTACHMENT_H

#define ZLIB_CONST
#include <zlib.h>

#include "core/lib/base/buf.h"

/* All zeros is an empty one. */
struct attachment {
	z_stream deflater;
	struct buf packed;
	bool is_cut; /* its gzip data gets no end, as the input had none, so the page warns too */
};

int attachment_write(struct attachment *attachment, const void *data, size_t size);

/* Ends the attachment, and appends its element to @page. */
int attachment_put(struct attachment *attachment, const char *name, struct buf *page);

void attachment_fini(struct attachment *attachment);

#endif
