// SPDX-License-Identifier: GPL-2.0-only
#include <libgen.h>
#include <sys/stat.h>

#include "core/run/overlaps.h"
#include "core/run/run.h"

static int add_use(file_use_vec *uses, const char *option, const char *path, bool writes)
{
	auto_free char *folder = path ? strdup(path) : NULL;
	struct stat status = {};
	bool exists;

	if (!folder)
		return 0;
	if (strcmp(path, "-") == 0)
		return writes ? 0 : add_use(uses, option, "/dev/stdin", false);
	exists = !stat(path, &status);
	if (exists ? !S_ISREG(status.st_mode) : stat(dirname(folder), &status))
		return 0;
	return vec_push(uses,
			(struct file_use){ option, path, writes, status.st_dev, status.st_ino,
					   exists ? "" : (strrchr(path, '/') ?: path - 1) + 1 });
}

int overlaps_add(struct run *run, const char *option, const char *path, bool writes)
{
	return add_use(&run->files, option, path, writes);
}

static const char *path_in(const char *address)
{
	bool is_network = address && !strchr(address, '/') &&
			  (strchr(address, ':') || !address[strspn(address, "0123456789")]);

	return is_network ? NULL : address;
}

static int list_uses(file_use_vec *uses, const struct mp_node *node)
{
	const struct settings *settings = &node->settings;
	int err = add_use(uses, "--input", settings->input, false);

	err = err ?: add_use(uses, "-o", settings->output, true);
	err = err ?: add_use(uses, "--stats", settings->stats, true);
	err = err ?: add_use(uses, "--record", settings->record, true);
	vec_for_each(attributes, &node->attributes) {
		err = err ?: add_use(uses, "pull=", path_in((*attributes)->pull), false);
		err = err ?: add_use(uses, "push=", path_in((*attributes)->push), true);
	}
	return err;
}

static bool collide(const struct file_use *a, const struct file_use *b)
{
	/* Events that are pushed to one address share it. */
	if (strcmp(a->option, "push=") == 0 && a->option == b->option &&
	    strcmp(a->path, b->path) == 0)
		return false;
	return (a->writes || b->writes) && a->device == b->device && a->inode == b->inode &&
	       strcmp(a->name, b->name) == 0;
}

int overlaps_check(const struct run *run)
{
	file_use_vec uses = {};
	int err = 0;

	vec_for_each(node, &run->nodes)
		err = err ?: list_uses(&uses, *node);
	vec_for_each(use, &run->files)
		err = err ?: vec_push(&uses, *use);
	vec_for_each(use, &uses) {
		for (const struct file_use *earlier = uses.items; !err && earlier < use;
		     earlier++) {
			if (collide(earlier, use))
				err = mp_usage_error(
					"%s and %s both name %s, and one would overwrite the other; choose another name",
					earlier->option, use->option, use->path);
		}
	}
	vec_fini(&uses);
	return err;
}
