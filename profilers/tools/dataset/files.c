// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <sys/stat.h>

#include "core/lib/base/escape.h"
#include "core/lib/base/format.h"
#include "profilers/tools/dataset/files.h"

int list_variants(string_vec *variants, const char *folder, const char *prefix, const char *suffix)
{
	struct dirent **entries = NULL;
	int nr = scandir(folder, &entries, NULL, versionsort), err = 0;

	if (nr < 0)
		return errno == ENOENT ? 0 : mp_error(errno, "cannot read '%s': %m", folder);
	for (int i = 0; i < nr; i++) {
		const char *name = entries[i]->d_name;
		int size = (int)(strlen(name) - strlen(prefix) - strlen(suffix));

		if (!err && size > 0 && *name != '.' && starts_with(name, prefix) &&
		    ends_with(name, suffix))
			err = strings_addf(variants, "%.*s", size, name + strlen(prefix));
		free(entries[i]);
	}
	free(entries);
	return err;
}

bool strings_contain(const string_vec *strings, const char *text)
{
	vec_for_each(string, strings) {
		if (strcmp(*string, text) == 0)
			return true;
	}
	return false;
}

const char *csv_text(const struct csv_file *file, size_t row, const char *column)
{
	int index = table_column(&file->table, column);

	return index < 0 ? NULL : table_row(&file->table, row)[index].text;
}

bool has_manifests(const char *root, const char *start)
{
	auto_strings string_vec variants = {};

	return !list_variants(&variants, root, start, ".jsonl") && variants.nr;
}

bool is_folder(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

int check_not_input(const char *output, const char *input)
{
	struct stat x, y;

	if (!stat(output, &x) && !stat(input, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino &&
	    S_ISREG(x.st_mode))
		return mp_usage_error(
			"'%s' is the input file, and would be overwritten; give -o another name",
			output);
	return 0;
}

void put_run_name(struct buf *out, const char *program, const char *variant)
{
	escape_column(out, program, 0);
	buf_putc(out, ' ');
	escape_column(out, variant, 0);
	buf_puts(out, ": ");
}
