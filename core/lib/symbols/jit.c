// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/stat.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/proc/inner_id.h"
#include "core/lib/symbols/jit.h"

enum {
	MAX_LINE_SIZE = 1 << 20
};

static char *path_in(const char *root, int pid)
{
	char *path;

	return asprintf(&path, "%s/tmp/perf-%d.map", root, pid) < 0 ? NULL : path;
}

void jit_init(struct jit *jit, int pid, const struct mapping_origin *origin)
{
	struct stat ours, theirs;
	const char *root = TEXTF("/proc/%d/root", pid);

	/* File times lag behind the clock. */
	*jit = (struct jit){ .pid = pid,
			     .oldest_ns = origin->wall_ns - MIN(origin->wall_ns, NS_PER_SEC) };
	if (!origin->tid) {
		jit->paths[0] = path_in(origin->symfs ?: "", pid);
		return;
	}
	/* A JIT in a container names the file by the id that it sees. */
	pid = proc_inner_id(pid, pid);
	jit->paths[0] = path_in(root, pid);
	if (stat(TEXTF("%s/tmp", root), &theirs) || stat("/tmp", &ours) ||
	    (ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino))
		jit->paths[1] = path_in("", pid);
}

void jit_fini(struct jit *jit)
{
	array_for_each(path, jit->paths)
		free(*path);
	vec_fini(&jit->symbols);
}

/* "start size name", with both numbers in hexadecimal. */
static void add_line(struct jit *jit, char *line, struct interns *names)
{
	struct symbol symbol = { .start = strtoull(line, &line, 16), .rank = ++jit->nr_lines };

	symbol.end = symbol.start + strtoull(line, &line, 16);
	line += strspn(line, " \t");
	if (symbol.start >= symbol.end || !*line)
		return;
	symbol.name = intern_bytes(names, line, strcspn(line, "\r"));
	if (symbol.name)
		(void)vec_push(&jit->symbols, symbol);
}

static int compare_starts(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;

	return COMPARE(a->start, b->start) ?: COMPARE(a->rank, b->rank);
}

/* Where symbols overlap, keeps the symbol from the later line. Returns whether any were dropped. */
static bool drop_replaced(symbol_table *table)
{
	size_t kept = 0, before = table->nr;

	vec_sort(table, compare_starts);
	vec_for_each(symbol, table) {
		struct symbol *last = kept ? &table->items[kept - 1] : NULL;

		if (!last || last->end <= symbol->start)
			table->items[kept++] = *symbol;
		else if (symbol->rank > last->rank)
			*last = *symbol;
	}
	table->nr = kept;
	return kept < before;
}

bool jit_refresh(struct jit *jit, struct interns *names)
{
	auto_buf struct buf text = {};
	auto_close int fd = -1;
	struct stat status;
	char *line, *end;

	jit->sought_ns = now_ns();
	array_for_each(path, jit->paths) {
		if (fd < 0 && *path)
			fd = open_regular_file(*path, O_NOFOLLOW);
	}
	/* A hard link could be to any file. */
	if (fd < 0 || fstat(fd, &status) || status.st_nlink > 1 ||
	    status.st_size <= jit->size_read ||
	    (status.st_mtim.tv_sec + 1) * NS_PER_SEC < jit->oldest_ns ||
	    lseek(fd, jit->size_read, SEEK_SET) < 0 || file_read_fd(&text, fd) || !text.size)
		return false;
	/* The last line may be half written. */
	for (line = text.data; (end = memchr(line, '\n', text.data + text.size - line));
	     line = end + 1) {
		*end = '\0';
		add_line(jit, line, names);
	}
	if (text.data + text.size - line > MAX_LINE_SIZE)
		line = text.data + text.size;
	jit->size_read += line - text.data;
	return drop_replaced(&jit->symbols);
}
