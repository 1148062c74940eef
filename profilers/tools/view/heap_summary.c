// SPDX-License-Identifier: GPL-2.0-only
/*
 * The recording is read twice. The survey finds the peaks, and how sizes and lifetimes are spread.
 * The second reading then knows what to keep. Memory follows the live blocks, and not the length.
 */
#include "profilers/tools/view/heap_summary.h"

#include <memprof/error.h>
#include <sys/stat.h>

#include "core/lib/output/json.h"
#include "profilers/tools/view/digest.h"
#include "profilers/tools/view/quota.h"
#include "profilers/tools/view/stack_table.h"

/* The budgets of a page, which its processes share by their numbers of events. */
enum {
	MOST_BLOCKS = 150000,
	MOST_IN_QUOTA = 50000,
	MOST_STRETCHES = 50000,
	MOST_SLICES = 2000,
	MOST_CELLS = 400000,
	FEWEST_STRETCHES = 100,
};

enum {
	FREED_BY_SIZE,
	FREED_BY_LIFETIME,
	LIVE_BY_SIZE,
	UNREACHABLE_BY_SIZE,
	NR_QUOTAS
};

/* What each reading works out anew. */
struct tally {
	struct live_table live[NR_HEAP_POOLS];
	u64 bytes[NR_HEAP_POOLS], peak[NR_HEAP_POOLS];
	u64 time, nr_events, older_frees, lost, failures, largest_rss;
	u64 unreachable_bytes, go_bytes;
	u64 mapped_resident, most_mapped_resident;
	double allocations;
};

struct process {
	char *command;
	u32 pid;
	u64 start, ending;
	u32 signal;
	struct heap_peak rss_peak;
	bool is_marked, has_go, has_usage;
	struct map unreachable; /* the addresses of such blocks */
	u64 go_flags;
	struct buf go_track;
	struct tally tally;
	struct digest digest;
};

struct summary {
	VEC(struct process) processes;
	struct stack_table tree;
	struct quota quotas[NR_QUOTAS];
	u64 start_ns, nr_items, nr_blocks;
	bool is_survey, is_partial, shows_arguments;
};

static void summary_fini(struct summary *summary)
{
	vec_for_each(process, &summary->processes) {
		array_for_each(live, process->tally.live)
			live_table_fini(live);
		digest_fini(&process->digest);
		map_fini(&process->unreachable, NULL);
		buf_fini(&process->go_track);
		free(process->command);
	}
	vec_fini(&summary->processes);
	stack_table_fini(&summary->tree);
}

static int settle(struct summary *summary, struct process *process, const struct allocation *block,
		  u64 died)
{
	struct digest *digest = &process->digest;
	const struct cell *cell = block->owner;
	bool is_unreachable = died == NEVER && cell->pool == HEAP_BLOCKS && process->is_marked &&
			      map_get(&process->unreachable, block->address);
	struct quota *by_size = &summary->quotas[is_unreachable ? UNREACHABLE_BY_SIZE :
						 died == NEVER	? LIVE_BY_SIZE :
								  FREED_BY_SIZE];
	struct quota *by_lifetime = &summary->quotas[FREED_BY_LIFETIME];
	bool is_large, is_lasting;

	if (summary->is_survey) {
		summary->nr_blocks++;
		quota_count(by_size, block->size);
		if (died != NEVER)
			quota_count(by_lifetime, died - block->time_ns);
		return 0;
	}
	is_large = quota_takes(by_size, block->size);
	is_lasting = died != NEVER && quota_takes(by_lifetime, died - block->time_ns);
	if (summary->nr_blocks > MOST_BLOCKS && !is_large && !is_lasting)
		return digest_sum_block(digest, block, died, is_unreachable);
	digest_list_block(digest, block, died, is_unreachable);
	return 0;
}

static int add_block(struct summary *summary, struct process *process, const struct heap_item *item)
{
	struct tally *tally = &process->tally;
	u8 pool = item->block.pool;
	struct cell *cell =
		digest_cell(&process->digest, summary->tree.leaves.items[item->block.stack], pool,
			    item->block.is_remainder);
	struct allocation *block =
		cell ? live_table_claim(&tally->live[pool], item->block.address) : NULL;

	if (!block)
		return -ENOMEM;
	*block = (struct allocation){ item->block.address, item->block.size, tally->time, cell };
	tally->bytes[pool] += block_bytes(&process->digest, block);
	if (pool == HEAP_BLOCKS)
		tally->allocations += block_count(&process->digest, block);
	if (tally->bytes[pool] > tally->peak[pool]) {
		tally->peak[pool] = tally->bytes[pool];
		if (summary->is_survey)
			process->digest.tracks[pool].peak_time = tally->time;
	}
	return 0;
}

/* An allocation at a live address ends the block that was there, whose free was not seen. */
static int apply_event(struct summary *summary, struct process *process,
		       const struct heap_item *item)
{
	struct tally *tally = &process->tally;
	u8 pool = item->block.pool;
	struct allocation *old = live_table_find(&tally->live[pool], item->block.address);
	int err = 0;

	if (old) {
		tally->bytes[pool] -= block_bytes(&process->digest, old);
		err = settle(summary, process, old, tally->time);
		live_table_remove(&tally->live[pool], old);
	} else if (item->type == HEAP_FREE) {
		tally->older_frees++;
	}
	if (!err && item->type == HEAP_ALLOC)
		err = add_block(summary, process, item);
	if (!summary->is_survey)
		digest_add_total(&process->digest, pool, tally->time, tally->bytes[pool]);
	return err;
}

static u64 time_of(const struct summary *summary, const struct heap_item *item)
{
	return MAX(item->time_ns, summary->start_ns) - summary->start_ns;
}

static int add_process(struct summary *summary, const struct heap_item *item)
{
	struct process *process = vec_add(&summary->processes);
	const char *command = item->begin.command ?: "";

	if (!process)
		return -ENOMEM;
	process->pid = item->begin.pid;
	if (summary->processes.nr == 1)
		summary->start_ns = item->time_ns;
	process->tally.time = process->start = time_of(summary, item);
	process->ending = MP_MISSING;
	process->digest.sample_bytes = item->begin.sample_bytes;
	/* Arguments may hold passwords, and a page is made to be shared. */
	process->command =
		strndup(command, summary->shows_arguments ? SIZE_MAX : strcspn(command, " "));
	return process->command ? 0 : -ENOMEM;
}

static int apply_marking(struct process *process, const struct heap_item *item)
{
	const struct allocation *block =
		item->type == HEAP_UNREACHABLE ?
			live_table_find(&process->tally.live[HEAP_BLOCKS], item->block.address) :
			NULL;

	process->tally.unreachable_bytes += block ? block->size : 0;
	process->is_marked |= item->type == HEAP_MARKED && item->marking == MARKING_DONE;
	return block ? map_put(&process->unreachable, block->address, process) : 0;
}

static int add_failure(struct summary *summary, struct process *process,
		       const struct heap_item *item)
{
	struct cell *cell =
		digest_cell(&process->digest, summary->tree.leaves.items[item->block.stack],
			    item->block.pool, false);

	if (!cell)
		return -ENOMEM;
	cell->failed.count++;
	process->tally.failures++;
	return 0;
}

static bool names_unknown_stack(const struct summary *summary, const struct heap_item *item)
{
	if (item->type == HEAP_ALLOC || item->type == HEAP_FAILED)
		return item->block.stack >= summary->tree.leaves.nr;
	return item->type == HEAP_GO_SITE && item->site.stack >= summary->tree.leaves.nr;
}

static void end_go_reading(struct process *process, u64 flags)
{
	process->has_go = true;
	process->go_flags = flags;
	if (flags & (GO_IS_UNREAD | GO_IS_OFF | GO_IS_UNKNOWN))
		return;
	json_uint(&process->go_track, NULL, process->tally.time);
	json_uint(&process->go_track, NULL, process->tally.go_bytes);
}

static int apply(struct summary *summary, const struct heap_item *item)
{
	struct process *process;

	if (item->type == HEAP_STACK)
		return summary->is_survey ? stack_table_add(&summary->tree, &item->stack.frames) :
					    0;
	if (item->type == HEAP_PROCESS)
		return summary->is_survey ? add_process(summary, item) : 0;
	if (item->type == HEAP_POINTER)
		return 0;
	if (item->process >= summary->processes.nr || names_unknown_stack(summary, item))
		return mp_error(ESTALE,
				"the recording was replaced while it was being read; try again");

	process = &summary->processes.items[item->process];
	if (item->type == HEAP_UNREACHABLE || item->type == HEAP_MARKED)
		return apply_marking(process, item);
	process->tally.time = MAX(process->tally.time + 1, time_of(summary, item));
	if (item->type == HEAP_ALLOC || item->type == HEAP_FREE || item->type == HEAP_FAILED ||
	    item->type == HEAP_GO_SITE) {
		process->tally.nr_events++;
		if (!summary->is_survey)
			digest_begin_event(&process->digest, time_of(summary, item),
					   process->tally.time);
	}
	if (item->type == HEAP_ALLOC || item->type == HEAP_FREE)
		return apply_event(summary, process, item);
	if (item->type == HEAP_LOST) {
		process->tally.lost += item->lost;
	} else if (item->type == HEAP_FAILED) {
		return add_failure(summary, process, item);
	} else if (item->type == HEAP_MAPPED) {
		process->tally.mapped_resident += item->site.footprint_bytes;
	} else if (item->type == HEAP_USAGE) {
		process->has_usage = true;
		process->tally.most_mapped_resident =
			MAX(process->tally.most_mapped_resident, process->tally.mapped_resident);
		process->tally.mapped_resident = 0;
	} else if (item->type == HEAP_PEAK) {
		process->rss_peak = item->peak;
	} else if (item->type == HEAP_EXIT) {
		process->ending = item->end.how;
		process->signal = item->end.signal;
	} else if (item->type == HEAP_RENAMED && summary->is_survey) {
		summary->tree.leaves.items[item->renamed.stack] =
			summary->tree.leaves.items[item->renamed.named_stack];
	} else if (item->type == HEAP_GO_SITE) {
		process->tally.go_bytes += item->site.live_bytes;
		return digest_sum_go(&process->digest, summary->tree.leaves.items[item->site.stack],
				     &item->site);
	} else if (item->type == HEAP_GO_PROFILE && !summary->is_survey) {
		end_go_reading(process, item->go.flags);
	} else if (item->type == HEAP_RSS && !summary->is_survey) {
		process->tally.largest_rss =
			MAX(process->tally.largest_rss, heap_rss_total(item->rss));
		digest_add_rss(&process->digest, process->tally.time, item->rss);
	}
	return 0;
}

static int settle_live_blocks(struct summary *summary)
{
	int err = 0;

	vec_for_each(process, &summary->processes) {
		array_for_each(live, process->tally.live) {
			live_table_for_each(block, live)
				err = err ?: settle(summary, process, block, NEVER);
			live_table_fini(live);
		}
	}
	return err;
}

static int read_recording(struct summary *summary, const char *path)
{
	/* A recording that still grows is read twice as far as the same item. */
	u64 limit = summary->is_survey ? UINT64_MAX : summary->nr_items;
	struct heap_reader *reader = NULL;
	int err = heap_reader_open(path, &reader);
	struct heap_item item;

	for (summary->nr_items = 0; !err && summary->nr_items < limit; summary->nr_items++) {
		err = heap_reader_next(reader, &item);
		if (err <= 0)
			break;
		err = apply(summary, &item);
	}
	if (!err && summary->is_survey)
		summary->is_partial = heap_reader_is_partial(reader);
	heap_reader_free(reader);
	return err ?: settle_live_blocks(summary);
}

static void plan(struct summary *summary)
{
	array_for_each(quota, summary->quotas)
		quota_limit(quota, MOST_IN_QUOTA);
	vec_for_each(process, &summary->processes) {
		const struct tally *tally = &process->tally;
		double share = (double)tally->nr_events / summary->nr_items;

		digest_plan(&process->digest, tally->nr_events, process->start, tally->time,
			    MOST_STRETCHES * share + FEWEST_STRETCHES, MOST_SLICES * share + 1);
		process->digest.cells_per_event = (double)MOST_CELLS / summary->nr_items;
		process->tally = (struct tally){ .time = process->start };
	}
	summary->is_survey = false;
}

static int put_process(struct buf *out, struct process *process)
{
	const struct tally *tally = &process->tally;
	int err;

	json_begin_object(out, NULL);
	json_string(out, "command", process->command);
	json_uint(out, "pid", process->pid);
	json_uint(out, "start", process->start);
	json_uint(out, "end", tally->time);
	json_optional(out, "ending", process->ending);
	json_uint(out, "sample_bytes", process->digest.sample_bytes);
	json_uint(out, "allocations", llround(tally->allocations));
	json_uint(out, "older_frees", tally->older_frees);
	json_uint(out, "lost", tally->lost);
	json_optional(out, "unreachable_bytes",
		      process->is_marked ? tally->unreachable_bytes : MP_MISSING);
	json_optional(out, "resident_mappings",
		      process->has_usage ? tally->most_mapped_resident : MP_MISSING);
	json_boolean(out, "has_go", process->has_go);
	json_boolean(out, "has_only_go", process->go_flags & GO_LACKS_RECORDER);
	json_array(out, "go_track", &process->go_track);
	json_uint(out, "failures", tally->failures);
	json_uint(out, "signal", process->signal);
	json_string(out, "signal_name", sigabbrev_np((int)process->signal));
	json_optional(out, "missed_rss_peak",
		      heap_rss_is_near(tally->largest_rss, process->rss_peak.bytes) ?
			      MP_MISSING :
			      process->rss_peak.bytes);
	json_boolean(out, "rss_peak_is_lower_bound", process->rss_peak.is_lower_bound);
	err = digest_put(&process->digest, out);
	json_end(out);
	return err;
}

int heap_summarize(const char *path, bool shows_arguments, struct attachment *attachment)
{
	guarded(summary_fini) struct summary summary = { .is_survey = true };
	auto_buf struct buf json = {};
	struct stat status;
	int err;

	if (!stat(path, &status) && !S_ISREG(status.st_mode))
		return mp_error(
			ESPIPE,
			"view reads a heap recording twice, so it cannot use a pipe; save the recording to a file first");
	summary.shows_arguments = shows_arguments;
	err = read_recording(&summary, path);
	if (err)
		return err;
	plan(&summary);
	err = read_recording(&summary, path);

	json_begin(&json);
	json_uint(&json, "heap_summary", 1);
	json_boolean(&json, "is_partial", summary.is_partial);
	stack_table_put(&summary.tree, &json);
	json_begin_array(&json, "processes");
	vec_for_each(process, &summary.processes)
		err = err ?: put_process(&json, process);
	json_end_array(&json);
	json_end(&json);
	if (!err && json.failed)
		err = -ENOMEM;
	return err ?: attachment_write(attachment, json.data, json.size);
}
