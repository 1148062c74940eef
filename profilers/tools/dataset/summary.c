// SPDX-License-Identifier: GPL-2.0-only
#include <json-c/json.h>
#include <sys/stat.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/format.h"
#include "core/lib/output/sink.h"
#include "profilers/tools/dataset/summary.h"

int summary_save(struct buf *members, const char *path)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
	auto_buf struct buf text = {};
	struct json_object *root;

	buf_printf(&text, "{%s}", buf_string(members));
	root = members->failed ? NULL : json_tokener_parse(buf_string(&text));
	if (!root)
		return -ENOMEM;
	text.size = 0;
	buf_printf(&text, "%s\n", json_object_to_json_string_ext(root, style));
	json_object_put(root);
	return sink_save(&text, "%s", path);
}

int save_with_summary(const struct table *table, const char *path, struct buf *summary,
		      const char *ending)
{
	auto_buf struct buf text = {};
	const char *slash = strrchr(path, '/');
	int stem_size = (int)(strlen(path) - (ends_with(path, ".csv") ? strlen(".csv") : 0));
	int err = slash && slash > path ?
			  destination_make_folder(TEXTF("%.*s", (int)(slash - path), path)) :
			  0;
	struct stat status;

	table_put_csv(&text, table);
	err = err ?: sink_save(&text, "%s", path);
	if (err || strcmp(path, "-") == 0 || lstat(path, &status) || !S_ISREG(status.st_mode))
		return err;
	return summary_save(summary, TEXTF("%.*s%s", stem_size, path, ending));
}
