// SPDX-License-Identifier: GPL-2.0-only
/* Finds the folders of runs below a root. */
#include <fts.h>
#include <sys/stat.h>

#include <memprof/error.h>

#include "core/lib/base/format.h"
#include "core/lib/base/recording_kind.h"
#include "core/lib/windows/runs.h"

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static void close_walk(FTS **walk)
{
	if (*walk)
		fts_close(*walk);
}

static int add_if_run(struct run_list *list, const FTSENT *folder, const char *root)
{
	auto_free char *whole = folder->fts_level ? NULL : realpath(root, NULL);
	const char *below = folder->fts_path + strlen(root);

	if (access(TEXTF("%s/" RUN_WINDOWS_FILE, folder->fts_path), F_OK) != 0 && errno == ENOENT)
		return 0;
	return run_list_add_folder(list, folder->fts_path,
				   whole ? basename(whole) : below + strspn(below, "/"));
}

/* A link to a folder, such as "latest", must not count its runs twice. */
static int visit_once(struct interns *seen, const struct stat *status)
{
	u64 identity[] = { status->st_dev, status->st_ino };
	size_t size = seen->size;

	return intern_bytes(seen, identity, sizeof(identity)) ? seen->size != size : -ENOMEM;
}

int run_list_add_tree(struct run_list *list, const char *root)
{
	guarded(close_walk) FTS *walk =
		fts_open((char *[]){ (char *)root, NULL }, FTS_LOGICAL, compare_names);
	guarded(interns_fini) struct interns seen = {};
	size_t nr_before = list->runs.nr;
	FTSENT *entry;
	int err = 0;

	if (!walk)
		return mp_error(errno,
				"cannot read '%s': %m; name a folder that 'mem-window -o' wrote",
				root);
	while (err >= 0 && (entry = fts_read(walk))) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR ||
		    (entry->fts_info == FTS_NS && !entry->fts_level))
			return mp_error(entry->fts_errno, "cannot read '%s': %m", entry->fts_path);
		if (entry->fts_info == FTS_F && !entry->fts_level)
			return recording_refuse_other_kinds(root, RECORDING_NONE) ?:
										    mp_error(ENOTDIR,
											     "'%s' is a file; name the folder that holds it",
											     root);
		if (entry->fts_info != FTS_D)
			continue;
		err = visit_once(&seen, entry->fts_statp);
		if (err > 0)
			err = add_if_run(list, entry, root);
		else if (!err)
			fts_set(walk, entry, FTS_SKIP);
	}
	if (!err && list->runs.nr == nr_before)
		return mp_error(ENOENT,
				"there is no " RUN_WINDOWS_FILE " in or below '%s'; "
				"record a run with 'memprof mem-window -o DIR'",
				root);
	return err;
}
