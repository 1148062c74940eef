// SPDX-License-Identifier: GPL-2.0-only
/* "-o FILE.html": the run writes JSON Lines to memory, and view turns them into the page. */
#include <sys/mman.h>

#include <memprof/page.h>

#include "core/command/command.h"
#include "core/command/registry.h"
#include "core/lib/base/format.h"
#include "core/lib/output/page_name.h"
#include "core/run/run.h"

void mp_offer_page(struct mp_node *node)
{
	const char *path = node->settings.output;

	if (node->parent || !path || !is_page_name(path) || mp_option_given(node, "format"))
		return;
	node->run->writes_page = true;
	node->run->writer.format = node->settings.format = FORMAT_JSON;
}

int page_open(struct run *run)
{
	struct sink *sink = &run->writer.sink;
	int err = sink_open(sink, run->root->settings.output, SINK_PAGE);

	/* The file is opened now only so that a wrong path is refused before the run. */
	if (err)
		return err;
	close(sink->fd);
	sink->fd = memfd_create("records", MFD_CLOEXEC);
	return sink->fd < 0 ?
		       mp_error(errno, "cannot create a buffer in memory for %s: %m", sink->path) :
		       0;
}

int page_write(struct run *run, bool even_if_empty)
{
	struct sink *sink = &run->writer.sink;
	char *words[] = { "-o", sink->path, (char *)TEXTF("/proc/self/fd/%d", sink->fd), NULL };
	int err;

	if (!run->writes_page || !sink->path || sink->fd < 0)
		return 0;
	err = sink_settle(sink);
	if (!err && !lseek(sink->fd, 0, SEEK_CUR)) {
		if (!even_if_empty)
			return 0;
		mp_note("there are no results, so %s is an empty viewer", sink->path);
		words[2] = NULL;
	}
	return err ?: command_run_tool(registry_find("view"), words, NULL);
}

void mp_update_page(struct mp_node *node)
{
	mp_note_failure(node, page_write(node->run, false));
}
