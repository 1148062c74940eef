// SPDX-License-Identifier: GPL-2.0-only
/* Sums the lost blocks by call site, applies suppressions, and decides --fail-on-leak. */
#include "profilers/heap/go_process.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/lineage.h"
#include "profilers/heap/ring.h"
#include "profilers/heap/suppressions.h"

#define WHY_NOT_GO \
	"Go exits without the C library's exit(), and its garbage collector frees unreachable objects"

static const char *const reasons[NR_HEAP_MARKINGS] = {
	[MARKING_NONE] =
		"the recording does not say which blocks are lost; record the program again",
	[MARKING_NO_EXIT] = "the process did not end through the C library's exit() or _exit()",
	[MARKING_SAMPLED] = "--sample leaves out most of the blocks that hold pointers",
	[MARKING_ATTACHED] =
		"the search for pointers would pause an attached process for too long; use 'memprof snapshot --leaks -p PID', or start the program with '-- PROGRAM'",
	[MARKING_EVENTS] =
		"memprof does not know where to search for pointers to the blocks of --alloc",
	[MARKING_UNSEEN] = "memprof cannot see the process's allocator",
	[MARKING_LOST_EVENTS] = "events were lost",
	[MARKING_UNREADABLE] =
		"the process's memory could not be read, which needs the permission to ptrace the process",
	[MARKING_UNSTOPPABLE] =
		"the process's threads could not be stopped: it has a tracer, or ptrace is forbidden",
	[MARKING_UNSETTLED] =
		"another thread did not finish a call such as realloc(), or did not stop",
	[MARKING_NO_MEMORY] = "memprof had too little memory to search for pointers",
};

/* Why a run with these options marks no process, or MARKING_NONE. */
static enum heap_marking obstacle_of(const struct heap *heap)
{
	if (heap->load)
		return MARKING_NONE;
	if (heap->allocs.nr)
		return MARKING_EVENTS;
	if (!mp_program_pid(mp_target(heap->node)->program))
		return MARKING_ATTACHED;
	return heap->sample_bytes ? MARKING_SAMPLED : MARKING_NONE;
}

int leaks_setup(struct heap *heap)
{
	const struct mp_program *program = mp_target(heap->node)->program;
	struct leak_check *check = &heap->leaks;
	int err = 0;

	heap->wants[REPORT_LEAKS] |= check->fails_run || check->suppression_files.nr;
	if (check->fails_run && obstacle_of(heap))
		return mp_usage_error("--fail-on-leak cannot tell which blocks are lost: %s",
				      reasons[obstacle_of(heap)]);
	if (check->fails_run && !heap->load && go_is_program(mp_program_name(program)))
		return mp_usage_error(
			"--fail-on-leak cannot check %s: " WHY_NOT_GO
			"; use --save, and then --load NEW --compare OLD --leaks --fail-above PERCENT",
			mp_program_name(program));
	for (size_t i = 0; !err && i < check->suppression_files.nr; i++) {
		const char *path = check->suppression_files.items[i];

		err = mp_declare_file(heap->node, "--suppressions", path, MP_FILE_READ);
		err = err ?: suppressions_read(&check->suppressions, path);
	}
	return err;
}

void leaks_close(struct heap *heap)
{
	lineage_close(heap);
	suppressions_free(heap->leaks.suppressions);
	map_fini(&heap->leaks.executing, NULL);
}

int leaks_consume(struct heap_process *process, const struct heap_item *item)
{
	struct process_leaks *leaks = &process->leaks;
	struct lost_block lost = { .first_target = leaks->targets.nr };
	const struct allocation *block;

	if (item->type == HEAP_MARKED)
		leaks->marking = item->marking;
	if (item->type == HEAP_POINTER && leaks->blocks.nr)
		return vec_push(&leaks->targets, (u32)(leaks->blocks.nr - 1 + item->distance));
	if (item->type != HEAP_UNREACHABLE)
		return 0;
	block = live_table_find(&process->blocks, item->block.address);
	if (block) {
		lost.site = block->owner;
		lost.size = block->size;
		block_sum_add(&lost.site->unreachable, (struct block_sum){ lost.size, ONE_BLOCK });
	}
	return process->heap->leaks.suppressions ? vec_push(&leaks->blocks, lost) : 0;
}

const char *leaks_why_unknown(const struct heap_process *process)
{
	enum heap_marking marking = process->leaks.marking ?: obstacle_of(process->heap);

	if (marking != MARKING_NO_EXIT && marking != MARKING_NONE)
		return reasons[marking];
	switch ((int)process->end.how) {
	case HEAP_EXECUTED:
		return "the process executed another program, and did not exit";
	case HEAP_KILLED:
		return "the process was killed, and did not exit";
	case HEAP_DETACHED:
	case ENDING_NONE:
		return "the process has not exited yet";
	case ENDING_CUT:
		return "the recording ends before the process does";
	default:
		return process->footprint.go_ns ? WHY_NOT_GO : reasons[marking];
	}
}

static int classify_site(struct heap *heap, struct call_site *site)
{
	struct mp_frames frames;
	int result = 0;

	site->is_classified = true;
	if (heap->leaks.suppressions) {
		result = mp_stack_frames(heap->node, site->stack, &frames);
		result = result ?: suppressions_match(heap->leaks.suppressions, &frames);
		site->suppression = MAX(result, 0);
	}
	if (result || site->pool != HEAP_BLOCKS)
		return MIN(result, 0);
	return runtime_name_pool(heap->node, site->stack, &site->runtime_pool);
}

int leaks_classify(const struct heap_process *process)
{
	int err = 0;

	vec_for_each(site, &process->sites) {
		if (!err && (*site)->live.count && !(*site)->is_classified)
			err = classify_site(process->heap, *site);
	}
	return err;
}

/* As in LeakSanitizer, a suppression also covers the lost blocks that its own blocks lead to. */
static int spread_suppressions(struct process_leaks *leaks)
{
	struct lost_block *blocks = leaks->blocks.items;
	size_t nr = leaks->blocks.nr, nr_queued = 0;
	auto_free u32 *queue = calloc(nr + 1, sizeof(*queue));

	if (!queue)
		return -ENOMEM;
	for (size_t i = 0; i < nr; i++) {
		blocks[i].suppression = blocks[i].site ? blocks[i].site->suppression : 0;
		if (blocks[i].suppression)
			queue[nr_queued++] = i;
	}
	for (size_t next = 0; next < nr_queued; next++) {
		const struct lost_block *holder = &blocks[queue[next]];
		size_t end = queue[next] + 1 < nr ? holder[1].first_target : leaks->targets.nr;

		for (size_t i = holder->first_target; i < end; i++) {
			u32 target = leaks->targets.items[i];

			if (target >= nr || blocks[target].suppression || !blocks[target].site)
				continue;
			blocks[target].suppression = holder->suppression;
			block_sum_add(&blocks[target].site->held_by_suppressed,
				      (struct block_sum){ blocks[target].size, ONE_BLOCK });
			queue[nr_queued++] = target;
		}
	}
	return 0;
}

struct block_sum leaks_lost_sum(const struct heap_process *process)
{
	struct block_sum sum = {};

	vec_for_each(site, &process->sites) {
		if (!(*site)->suppression)
			block_sum_add(&sum, heap_site_leaks(process, *site).lost);
	}
	return sum;
}

/* A program that executes another has no leaks, but then that other program must be seen. */
static int check_process(struct leak_check *check, const struct heap_process *process)
{
	const char *why = leaks_why_unknown(process);
	struct block_sum lost = leaks_lost_sum(process);

	map_remove(&check->executing, process->pid);
	/* Go without C code has no block that could be lost. */
	if (process->footprint.go_ns &&
	    !(process->footprint.go.flags & (GO_HAS_C_CODE | GO_IS_UNKNOWN)) &&
	    !process->pools[HEAP_BLOCKS].live.count && process->end.how != HEAP_EXECUTED)
		return 0;
	if (why && process->end.how == HEAP_EXECUTED && process->leaks.marking <= MARKING_NO_EXIT)
		return map_put(&check->executing, process->pid, check);
	if (why && !*check->undecided)
		snprintf(check->undecided, sizeof(check->undecided), "%s (pid %d): %s",
			 process->comm, process->pid, why);
	check->lost_bytes += lost.bytes;
	check->nr_lost += lost.count / ONE_BLOCK;
	return 0;
}

int leaks_end_process(struct heap_process *process)
{
	struct heap *heap = process->heap;
	struct heap_item item = { HEAP_MARKED, .marking = obstacle_of(heap) ?: MARKING_NO_EXIT };
	int err = 0;

	if (heap_process_why_unseen(process) ||
	    (process->ring && process->ring->has_unhooked_allocator))
		item.marking = MARKING_UNSEEN;
	if (!heap->load && !process->leaks.marking)
		err = heap_consume(process, &item, NULL);
	if (!err && heap->leaks.suppressions && process->leaks.marking == MARKING_DONE)
		err = leaks_classify(process) ?: spread_suppressions(&process->leaks);
	return err || !heap->leaks.fails_run ? err : check_process(&heap->leaks, process);
}

void leaks_free_process(struct heap_process *process)
{
	lineage_end_process(process);
	range_set_fini(&process->leaks.early_memory);
	vec_fini(&process->leaks.blocks);
	vec_fini(&process->leaks.targets);
}

int leaks_note_missed(struct heap *heap)
{
	struct heap_item item = { HEAP_MARKED, 0, now_ns(), .marking = MARKING_MISSED_OTHERS };

	heap->leaks.has_missed_processes = true;
	return heap->writer && heap->nr_processes ? heap_writer_put(heap->writer, &item) : 0;
}

int leaks_verdict(const struct heap *heap)
{
	const struct leak_check *check = &heap->leaks;

	if (!check->fails_run)
		return 0;
	if (check->nr_lost)
		return mp_error(
			ECANCELED,
			"--fail-on-leak: lost %s byte%s in %s block%s; free them, or list their stacks in a file for --suppressions",
			MP_FORMAT(MP_UNIT_COUNT, check->lost_bytes), plural(check->lost_bytes),
			MP_FORMAT(MP_UNIT_COUNT, check->nr_lost), plural(check->nr_lost));
	if (*check->undecided)
		return mp_error(ENODATA, "--fail-on-leak cannot check %s", check->undecided);
	if (check->is_partial)
		return mp_error(
			ENODATA,
			"--fail-on-leak cannot check '%s', which is cut short; record again",
			heap->load);
	if (!heap->nr_processes || check->executing.nr || check->has_missed_processes)
		return mp_error(
			ENODATA,
			"--fail-on-leak cannot check a program whose heap was not recorded, such as one that is sanitized, or static and stripped");
	return 0;
}
