// SPDX-License-Identifier: GPL-2.0-only
/* Saves a part of the run's output as a file of its own. */
#include <sys/mman.h>

#include <memprof/step.h>

#include "core/lib/base/file.h"
#include "core/run/run.h"

int mp_copy_output(struct mp_node *node, int (*write)(struct mp_node *node), const char *path)
{
	auto_close int fd = memfd_create("output", MFD_CLOEXEC);
	struct sink *sink = &node->run->writer.sink, real = *sink;
	auto_buf struct buf text = {};
	int err;

	if (fd < 0)
		return mp_error(errno, "cannot create a buffer in memory for %s: %m", path);
	*sink = (struct sink){ .fd = fd, .has_lines = real.has_lines };
	err = write(node) ?: sink_flush(sink);
	sink_fini(sink);
	*sink = real;
	lseek(fd, 0, SEEK_SET);
	err = err ?: file_read_fd(&text, fd);
	if (err || !text.size)
		return err;
	buf_put(&sink->buf, text.data, text.size);
	mp_note_failure(node, sink_save_as(&text, path, SINK_PAGE));
	return 0;
}
