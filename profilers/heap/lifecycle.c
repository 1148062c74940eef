// SPDX-License-Identifier: GPL-2.0-only
/* Opens and closes the books of each process. */
#include "core/base/file.h"
#include "core/target/procfs.h"
#include "profilers/heap/heap.h"

#define MAX_COMMAND 1024

static void describe_process(struct books *books, struct heap_item *item, struct buf *command)
{
	struct proc_stat stat = { .comm = "kernel" };

	if (books->pid && proc_read_stat(&stat, books->pid, 0))
		copy_string(stat.comm, "<...>");
	item->begin.parent_pid = stat.parent_pid;
	copy_string(books->comm, stat.comm);
	if (file_read(command, "/proc/%d/cmdline", books->pid) || !command->size) {
		buf_puts(command, stat.comm);
		buf_putc(command, '\0');
	}
	command->size = MIN(command->size - !!command->size, MAX_COMMAND);
	for (size_t i = 0; i < command->size; i++) {
		if (!command->data[i])
			command->data[i] = ' ';
	}
	/* A server that sets its title leaves padding. */
	while (command->size && command->data[command->size - 1] == ' ')
		command->size--;
	item->begin.command = buf_string(command);
}

static void name_after_command(struct books *books, const char *command)
{
	int size = (int)strcspn(command, " ");
	const char *slash = memrchr(command, '/', size), *name = slash ? slash + 1 : command;

	snprintf(books->comm, sizeof(books->comm), "%.*s", size - (int)(name - command), name);
}

int heap_begin_books(struct heap *heap, const struct heap_item *process, struct books **out)
{
	struct books *books = *out = map_ensure(&heap->books, heap->nr_books, sizeof(*books));
	auto_buf struct buf command = {};
	struct heap_item item = *process;

	if (!books)
		return -ENOMEM;
	*books = (struct books){ heap,
				 heap->nr_books++,
				 (int)item.begin.pid,
				 .sample_bytes = item.begin.sample_bytes,
				 .start_ns = item.time_ns,
				 .time_ns = item.time_ns,
				 .mark_ns = heap->start_ns + heap->from_ns };
	if (item.begin.command)
		name_after_command(books, item.begin.command);
	else
		describe_process(books, &item, &command);
	books->command = strdup(item.begin.command);
	return books->command ? journal_put(books, &item) : -ENOMEM;
}

int heap_count_lost(struct books *books, u64 count)
{
	books->lost += count;
	return count ? journal_put(books, &(struct heap_item){ HEAP_LOST, .lost = count }) : 0;
}

int heap_end_books(struct books *books, u64 time_ns, enum heap_ending ending)
{
	struct heap *heap = books->heap;
	/* The kernel does not say whose events it has lost. */
	int err = heap->probes ? heap_count_lost(books, mp_lost(heap->node)) : 0;

	books_advance(books, time_ns);
	heap->nr_allocating += !!books->pools[HEAP_BLOCKS].allocated.count;
	if (!err && ending != ENDING_UNKNOWN)
		err = journal_put(books, &(struct heap_item){ HEAP_EXIT, .ending = ending });
	err = err ?: report_books(books, ending);
	books_free(map_remove(&heap->books, books->number));
	return err;
}

int heap_end_all_books(struct heap *heap, u64 time_ns, enum heap_ending ending)
{
	int err = 0;

	for (u32 number = 0; !err && heap->books.nr; number++) {
		struct books *books = map_get(&heap->books, number);

		if (books)
			err = heap_end_books(books, time_ns, ending);
	}
	return err;
}

int heap_note_rss(struct books *books, const u64 parts[NR_HEAP_RSS_PARTS])
{
	struct heap_item item = { HEAP_RSS };
	struct rss rss = { books->time_ns };

	for (int i = 0; i < NR_HEAP_RSS_PARTS; i++) {
		item.rss[i] = rss.parts[i] = parts[i];
		if (i != HEAP_RSS_UNTOUCHED && parts[i] != MP_MISSING)
			rss.total += parts[i];
	}
	if (rss.total >= books->rss.total)
		books->rss = rss;
	return journal_put(books, &item);
}

int heap_measure_rss(struct books *books, u64 time_ns)
{
	const struct heap *heap = books->heap;
	u64 parts[NR_HEAP_RSS_PARTS];
	int result;

	if ((!heap->wants[REPORT_RSS] && !heap->save) || heap->allocs.nr)
		return 0;
	result = rss_explain(books, parts);
	if (result <= 0)
		return result;
	books_advance(books, time_ns);
	return heap_note_rss(books, parts);
}
