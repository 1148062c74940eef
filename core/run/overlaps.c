// SPDX-License-Identifier: GPL-2.0-only
/* Keeps the outputs of a run from destroying each other, its inputs, or the files of its target. */
#include <libgen.h>
#include <sys/stat.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/file.h"
#include "core/lib/base/recording_kind.h"
#include "core/run/run.h"
#include "events/link/link_address.h"

/* What may stand around a file's name in an argument, as in --in=a,b or sh -c 'sort <a'. */
#define DELIMITERS " \t\n=,:;@<>|&()'\"`"

struct file_use {
	const char *option;
	char *path;
	bool writes, keeps_old;
	/* The file, or for one that does not exist yet, its folder and its name. */
	dev_t device;
	ino_t inode;
	const char *name;
};

static int add_file(file_use_vec *uses, const char *option, const char *path,
		    enum mp_file_role role)
{
	auto_free char *copy = strdup(path), *folder = strdup(path);
	struct stat status = {};
	bool exists = !stat(path, &status);
	struct file_use *use;

	if (!copy || !folder)
		return -ENOMEM;
	if (exists ? !S_ISREG(status.st_mode) : stat(dirname(folder), &status))
		return 0;
	use = vec_add(uses);
	if (!use)
		return -ENOMEM;
	*use = (struct file_use){ option,
				  take(copy),
				  role != MP_FILE_READ,
				  role == MP_FILE_RECORDED,
				  status.st_dev,
				  status.st_ino,
				  "" };
	if (!exists)
		use->name = strrchr(path, '/') ? strrchr(use->path, '/') + 1 : use->path;
	return 0;
}

int mp_declare_file(struct mp_node *node, const char *option, const char *path,
		    enum mp_file_role role)
{
	struct run *run = node->run;
	auto_free char *resolved = NULL;
	auto_buf struct buf old = {};
	struct stat status;
	int err;

	if (!path)
		return 0;
	if (strcmp(path, "-") == 0)
		return role == MP_FILE_READ ?
			       add_file(&run->files, option, "/dev/stdin", MP_FILE_READ) :
			       0;
	err = add_file(&run->files, option, path, role);
	if (err || role != MP_FILE_RECORDED || lstat(path, &status))
		return err;
	resolved = S_ISLNK(status.st_mode) ? realpath(path, NULL) : NULL;
	buf_printf(&old, "%s" OLD_SUFFIX, resolved ?: path);
	return add_file(&run->files, option, buf_string(&old), role);
}

void overlaps_fini(file_use_vec *uses)
{
	vec_for_each(use, uses)
		free(use->path);
	vec_fini(uses);
}

static int add_common_options(struct mp_node *node)
{
	const struct settings *settings = &node->settings;
	int err = mp_declare_file(node, "--input", settings->input, MP_FILE_READ);

	err = err ?: mp_declare_file(node, "-o", settings->output, MP_FILE_WRITTEN);
	err = err ?: mp_declare_file(node, "--stats", settings->stats, MP_FILE_WRITTEN);
	err = err ?: mp_declare_file(node, "--record", settings->record, MP_FILE_RECORDED);
	vec_for_each(at, &node->attributes) {
		const char *pull = (*at)->pull, *push = (*at)->push;

		if (!err && pull && link_address_is_path(pull))
			err = mp_declare_file(node, "pull=", pull, MP_FILE_READ);
		if (!err && push && link_address_is_path(push))
			err = mp_declare_file(node, "push=", push, MP_FILE_RECORDED);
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

/* @role completes "..., which is". An empty file has nothing to lose. */
static int protect(const file_use_vec *uses, const char *path, const char *role)
{
	struct stat status;

	if (stat(path, &status) || !status.st_size)
		return 0;
	vec_for_each(use, uses) {
		if (use->writes && !*use->name && use->device == status.st_dev &&
		    use->inode == status.st_ino)
			return mp_usage_error(
				"%s would overwrite %s, which is %s; choose another name",
				use->option, use->path, role);
	}
	return 0;
}

/* @pid is the process that has the word on its command line, or 0 for PROGRAM. */
static int protect_word(const file_use_vec *uses, const char *word, size_t size, int pid)
{
	auto_buf struct buf path = {};

	if (pid)
		buf_printf(&path, *word == '/' ? "/proc/%d/root" : "/proc/%d/cwd/", pid);
	buf_put(&path, word, size);
	return protect(uses, buf_string(&path), "on the program's command line");
}

/* The whole argument, or any word of it, may name a script or an input. */
static int protect_argument(const file_use_vec *uses, const char *argument, int pid)
{
	int err = protect_word(uses, argument, strlen(argument), pid);

	for (const char *at = argument; !err && *(at += strspn(at, DELIMITERS));
	     at += strcspn(at, DELIMITERS))
		err = protect_word(uses, at, strcspn(at, DELIMITERS), pid);
	return err;
}

static int protect_python_module(const file_use_vec *uses, const char *name)
{
	auto_buf struct buf path = {};

	for (; *name; name++)
		buf_putc(&path, (char)(*name == '.' ? '/' : *name));
	buf_puts(&path, ".py");
	return protect(uses, buf_string(&path), "the module that the program runs");
}

static int protect_program(const file_use_vec *uses, char **argv)
{
	auto_buf struct buf path = {};
	int err = protect(uses, "/dev/stdin", "the program's standard input");

	if (!err && !program_find(&path, *argv))
		err = protect(uses, buf_string(&path), "the program");
	while (!err && *++argv) {
		err = protect_argument(uses, *argv, 0);
		if (!err && strcmp(argv[-1], "-m") == 0)
			err = protect_python_module(uses, *argv);
	}
	return err;
}

static int protect_process(const file_use_vec *uses, int pid)
{
	auto_buf struct buf line = {};
	int err = 0;

	/* The shell that started memprof may have memprof's own options on its command line. */
	if (pid == getppid() || file_read(&line, "/proc/%d/cmdline", pid))
		return 0;
	for (const char *at = buf_string(&line); !err && at < line.data + line.size;
	     at += strlen(at) + 1)
		err = protect_argument(uses, at, pid);
	return err;
}

static int protect_target(const struct run *run)
{
	int err = 0;

	if (run->root->line.program)
		return protect_program(&run->files, run->root->line.program);
	vec_for_each(task, &run->target.tasks) {
		if (!err && !run->target.is_recorded)
			err = protect_process(&run->files, task->id.pid);
	}
	return err;
}

/* Users of perf record expect -o to name a recording, and would replace that with text. */
static int protect_recording(const struct file_use *use)
{
	enum recording_kind kind = recording_kind_of(use->path);

	if (!kind || destination_names_descriptor(use->path))
		return 0;
	return mp_usage_error(
		"%s would overwrite the %s %s; choose another name, or record with %s", use->option,
		kind == RECORDING_SNAPSHOT ? "saved snapshot" : "recording", use->path,
		kind == RECORDING_PERF_DATA ? "--record" : "--save");
}

int overlaps_check(struct run *run)
{
	const file_use_vec *uses = &run->files;
	int err = 0;

	vec_for_each(node, &run->nodes)
		err = err ?: add_common_options(*node);
	vec_for_each(use, uses) {
		for (const struct file_use *earlier = uses->items; !err && earlier < use;
		     earlier++) {
			if (collide(earlier, use))
				err = mp_usage_error(
					"%s and %s%s both name %s, and one would overwrite the other; choose another name",
					earlier->option,
					strcmp(earlier->option, use->option) ? "" : "another ",
					use->option, use->path);
		}
	}
	err = err ?: protect_target(run);
	/* Before any output is opened, so that a refusal leaves all as it was. */
	vec_for_each(use, uses) {
		if (!err && use->writes)
			err = destination_refuse_program(use->path);
		if (!err && use->writes && !use->keeps_old)
			err = protect_recording(use);
	}
	return err;
}
