// SPDX-License-Identifier: GPL-2.0-only
/* Finds the word of a growing container that changes on insertion, and the code that writes it. */
#include <fcntl.h>
#include <math.h>

#include <memprof/step.h>

#include "core/lib/base/error.h"
#include "core/lib/base/format.h"
#include "core/lib/base/named_field.h"
#include "core/lib/proc/procfs.h"
#include "profilers/snapshot/analysis.h"
#include "profilers/snapshot/growth.h"

#define MAX_HITS "200"
#define MAX_SHOWN_STACKS 3
/* A number below this is taken for a count, and one above it for an address. */
#define MAX_COUNT (UINT64_C(1) << 32)
/* That of a pointer which may move either way. A removal makes any other word smaller. */
#define RATING_OF_LINK 2
#define RATING_OF_END 3
#define POLL_MS 200
#define NEAR_BYTES 32

/* Without debug information an object is a single pointer, so the words around it are kept too. */
int growth_copy_objects(struct taken_snapshot *taken, const struct heap_analysis *analysis)
{
	taken->objects = calloc(taken->results.holders.nr + 1, sizeof(*taken->objects));
	for (size_t i = 0; taken->objects && i < taken->results.holders.nr; i++) {
		const struct snapshot_holder *holder = &taken->results.holders.items[i];
		u64 start = holder->address, end = start + holder->size;
		struct object_copy *copy = &taken->objects[i];
		u32 index = reach_find(analysis->graph, start);

		if (holder->size <= 8 && index != REACH_NONE) {
			const struct reach_block *block = &analysis->walk.blocks.items[index];

			start = MAX(block->address, start - sizeof(copy->words) / 2);
			end = block->address + block->size;
		} else if (holder->size <= 8 && !*holder->file && start > NEAR_BYTES) {
			copy->variable = start;
			start -= NEAR_BYTES;
			end += NEAR_BYTES;
		}
		copy->nr_words = MIN((end - start) / 8, OBJECT_WORDS);
		if (start % 8 == 0 &&
		    process_image_read(&analysis->image, start, copy->words, copy->nr_words * 8))
			copy->address = start;
	}
	return taken->objects ? 0 : -ENOMEM;
}

/* How well @count explains @nr_blocks, as if each element were a whole number of blocks: 0 to 1. */
static double fit_count(s64 nr_blocks, u64 count)
{
	double ratio = (double)nr_blocks / (double)count, error = fabs(ratio - round(ratio));

	return ratio > 0.9 && ratio < 16 && error < 0.1 ? 1 - error : 0;
}

/*
 * How likely it is that a word changes with each insertion. Best is a count that rose in step with
 * the blocks, then the middle pointer of a vector, then any pointer, such as the head of a list.
 */
static double rate_word(const struct object_copy *earlier, const struct object_copy *later,
			size_t i, const struct change *change)
{
	const u64 *words = later->words;
	u64 before = earlier->words[i], after = words[i];
	double fit;

	if (before == after)
		return 0;
	if (after >= MAX_COUNT || before >= MAX_COUNT) {
		bool is_middle = i && i + 1 < later->nr_words && words[i - 1] >= MAX_COUNT &&
				 words[i - 1] < after && after <= words[i + 1];

		return is_middle ? RATING_OF_END : RATING_OF_LINK;
	}
	if (after < before)
		return 0;
	fit = fit_count(change->count, after - before) + fit_count((s64)change->new->count, after);
	/* A length changes more often than a capacity, and mostly comes after it. */
	return fit > 0 ? RATING_OF_END + fit : 1 + (double)i / OBJECT_WORDS;
}

struct watched_word {
	u64 address;
	double rating;
	const struct snapshot_holder *holder;
};

static void choose_in_object(const struct object_copy *earlier, const struct object_copy *later,
			     const struct change *change, struct watched_word *best)
{
	if (!later->address || later->address != earlier->address)
		return;
	for (size_t i = 0; i < MIN(later->nr_words, earlier->nr_words); i++) {
		double rating = rate_word(earlier, later, i, change);

		if (later->variable && later->variable != later->address + 8 * i &&
		    rating < RATING_OF_END)
			continue;
		if (rating > best->rating)
			*best = (struct watched_word){ later->address + 8 * i, rating,
						       change->new };
	}
}

/*
 * Looks at the containers on the path to @leader, from the innermost. It compares the two
 * snapshots, or if @memory_fd is open, the later one with the process as it is now.
 */
static struct watched_word choose_word(const struct comparison *comparison,
				       const struct holder_path *leader, int memory_fd)
{
	const struct taken_snapshot *earlier = comparison->earlier, *later = comparison->later;
	struct watched_word best = {};

	for (size_t depth = leader->nr; depth-- && !best.address;) {
		size_t index = leader->steps[depth] - later->results.holders.items;
		const struct change *change = &comparison->changes[index];
		struct object_copy now = later->objects[index];

		/* If there are more such objects than before, they are the elements. */
		if (change->new->nr_objects > (change->old ? change->old->nr_objects : 1))
			continue;
		if (memory_fd >= 0) {
			if (process_memory_read(memory_fd, now.address, now.words,
						now.nr_words * 8))
				choose_in_object(&later->objects[index], &now, change, &best);
		} else if (earlier->objects && change->old) {
			choose_in_object(
				&earlier->objects[change->old - earlier->results.holders.items],
				&now, change, &best);
		}
	}
	return best;
}

/* A saved snapshot has no contents, and a container may be new. */
static struct watched_word await_change(const struct comparison *comparison,
					const struct holder_path *leader)
{
	int pid = (int)comparison->later->results.summary.pid;
	auto_close int fd =
		open(TEXTF("/proc/%d/mem", proc_live_thread(pid)), O_RDONLY | O_CLOEXEC);
	u64 deadline_ns = now_ns() + comparison->command->watch_ns;
	struct watched_word word = {};

	while (fd >= 0 && word.rating < RATING_OF_LINK && now_ns() < deadline_ns &&
	       !mp_stop_requested()) {
		mp_wait(-1, POLL_MS);
		word = choose_word(comparison, leader, fd);
	}
	return word;
}

static int count_write(struct mp_node *node, const struct mp_record *record)
{
	struct snapshot_command *command = mp_state(node);

	if (!record->stack)
		return 0;
	vec_for_each(row, &command->insertions) {
		if (row->stack == record->stack) {
			row->hits++;
			return 0;
		}
	}
	return vec_push(&command->insertions,
			(struct insertion_row){ .hits = 1, .stack = record->stack });
}

/* Without BPF the values of some hits are unknown, and a --filter would drop those. */
static int count_increase(struct mp_node *node, const struct mp_record *record)
{
	u64 old = record_number(record, "old");
	bool is_known =
		old != MP_MISSING && strcmp(record_text(record, "value_from"), "later") != 0;

	return is_known && record_number(record, "value") <= old ? 0 : count_write(node, record);
}

static int by_hits(const void *a, const void *b)
{
	return COMPARE(((const struct insertion_row *)b)->hits,
		       ((const struct insertion_row *)a)->hits);
}

static int report_insertions(const struct comparison *comparison, struct mp_report *report,
			     const struct watched_word *word)
{
	struct snapshot_command *command = comparison->command;
	guarded(holder_path_fini) struct holder_path path = {};
	u64 nr_hits = 0;
	int err = 0;

	holder_path_find(&path, word->holder);
	vec_sort(&command->insertions, by_hits);
	vec_for_each(row, &command->insertions)
		nr_hits += row->hits;
	if (!nr_hits)
		mp_report_line(
			report, "Nothing was inserted into %s within %s; give a longer --watch",
			holder_path_text(&path), MP_FORMAT(MP_UNIT_NANOSECONDS, command->watch_ns));
	vec_for_each(row, &command->insertions) {
		struct mp_record record =
			snapshot_record(comparison->later, RECORD_INSERTION, row, sizeof(*row));

		row->root = word->holder->root;
		row->path = holder_path_text(&path);
		row->address = word->address;
		record.stack = row->stack;
		err = err ?: mp_emit_total(command->node, &record);
		if (row >= command->insertions.items + MAX_SHOWN_STACKS)
			continue;
		mp_report_line(report,
			       "%" PRIu64 " of %" PRIu64 " watched insertions into %s came from",
			       row->hits, nr_hits, row->path);
		mp_report_stack(report, row->stack, MP_TABLE_BRIEF_STACKS);
	}
	return err;
}

static int run_watch(const struct comparison *comparison, const struct watched_word *word,
		     bool has_python_frames)
{
	struct snapshot_command *command = comparison->command;
	const char *what = TEXTF("0x%" PRIx64 "/8:w", word->address);
	const char *pid = TEXTF("%" PRIu64, comparison->later->results.summary.pid);
	const char *duration = TEXTF("%" PRIu64 "ns", command->watch_ns);
	const char *python = has_python_frames ? "--python-callchain" : NULL;
	const char *words[] = { "bp-watch",
				what,
				"-p",
				pid,
				"-g",
				"--user-callchain=dwarf",
				"--no-kernel-callchain",
				"-N",
				MAX_HITS,
				"--duration",
				duration,
				python,
				NULL };
	struct mp_step step = { words, MP_STEP_QUIET,
				.record = word->rating == RATING_OF_LINK ? count_write :
									   count_increase };

	command->insertions.nr = 0;
	return mp_run_step(command->node, &step);
}

int growth_watch_leader(const struct comparison *comparison, struct mp_report *report,
			const struct snapshot_holder *leader)
{
	guarded(holder_path_fini) struct holder_path path = {};
	struct watched_word word;
	bool is_python;
	int err;

	holder_path_find(&path, leader);
	word = choose_word(comparison, &path, -1);
	if (!word.address)
		word = await_change(comparison, &path);
	mp_report_gap(report);
	if (!word.address) {
		mp_report_line(
			report,
			"The inserting code was not found: no count or pointer on the path %s changed",
			holder_path_text(&path));
		return 0;
	}
	/* Python's frames need BPF. */
	is_python = strcmp(leader->kind, "python") == 0;
	err = run_watch(comparison, &word, is_python);
	if (err && is_python) {
		mp_note("the stacks have no Python functions: %s", error_message(err));
		error_clear();
		err = run_watch(comparison, &word, false);
	}
	if (!err)
		return report_insertions(comparison, report, &word);
	mp_note("cannot find the code that inserts: %s", error_message(err));
	error_clear();
	return 0;
}
