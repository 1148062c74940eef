// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/stat.h>

#include <memprof/error.h>

#include "core/output/flame/draft.h"
#include "core/output/spool.h"

void draft_init(struct draft *draft)
{
	*draft = (struct draft){};
	sink_init(&draft->sink);
}

void draft_fini(struct draft *draft)
{
	struct sink *sink = &draft->sink;

	spool_free(take(sink->spool));
	/* A full disk can end the file in mid-line. */
	if (draft->begun && sink->path && sink->is_file && ftruncate(sink->fd, draft->committed) &&
	    !draft->temporary)
		mp_note("the end of '%s' is incomplete", sink->path);
	sink_fini(sink);
	if (draft->temporary)
		unlink(draft->temporary);
	free(draft->temporary);
	draft_init(draft);
}

static int cannot_write(const char *path)
{
	return mp_error(errno, "cannot write to '%s': %m; choose another path", path);
}

static int draft_open(struct draft *draft, const char *path)
{
	struct stat status = { .st_mode = S_IFREG | 0666 };
	bool exists = lstat(path, &status) == 0;
	struct sink *sink = &draft->sink;
	auto_free char *temporary = NULL;

	if (sink->path || strcmp(path, "-") == 0)
		return 0;
	if (exists && access(path, W_OK) && errno != ENOENT)
		return cannot_write(path);
	if (S_ISREG(status.st_mode) &&
	    asprintf(&temporary, "%s.%" PRIx64 ".part", path, now_ns()) < 0)
		return -ENOMEM;
	sink->path = strdup(path);
	if (!sink->path)
		return -ENOMEM;
	sink->fd =
		open(temporary ?: path, O_WRONLY | O_CREAT | O_CLOEXEC | (temporary ? O_EXCL : 0),
		     status.st_mode & 0666);
	if (sink->fd < 0 || fstat(sink->fd, &status))
		return cannot_write(path);
	sink->is_file = S_ISREG(status.st_mode);
	draft->temporary = take(temporary);
	return 0;
}

int draft_check(struct draft *draft, const char *path)
{
	int err = draft_open(draft, path);

	/* A pipe stays open, or its reader would leave. */
	if (err || draft->temporary)
		draft_fini(draft);
	return err;
}

int draft_begin(struct draft *draft, const char *path)
{
	struct sink *sink = &draft->sink;
	int err = draft_open(draft, path);

	if (err || draft->begun)
		return err;
	draft->begun = true;
	return sink->path && sink->is_file && ftruncate(sink->fd, 0) ? cannot_write(path) : 0;
}

int draft_commit(struct draft *draft)
{
	int err = sink_settle(&draft->sink);

	if (err)
		return err;
	if (draft->temporary && rename(draft->temporary, draft->sink.path))
		return cannot_write(draft->sink.path);
	free(take(draft->temporary));
	draft->committed = lseek(draft->sink.fd, 0, SEEK_CUR);
	return 0;
}

int draft_close(struct draft *draft)
{
	int err = sink_close(&draft->sink);

	draft_fini(draft);
	return err;
}
