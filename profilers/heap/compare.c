// SPDX-License-Identifier: GPL-2.0-only
/* Reads the two recordings, and gives each of their stacks a key that outlasts a build. */
#include <ctype.h>

#include "core/lib/symbols/own_frame.h"
#include "core/lib/symbols/short_name.h"
#include "profilers/heap/compare.h"
#include "profilers/heap/heap.h"

int compare_setup(struct heap *heap)
{
	struct mp_node *node = heap->node;
	int err;

	err = mp_refuse(
		node, "summary rss failures events",
		"--compare shows the change of bytes by call site; choose --peak, --leaks, --growth, --churn or --allocations");
	err = err   ?:
		      mp_refuse(
			      node, "fail-on-leak",
			      "it checks one recording; run it without --compare, or give --leaks --fail-above");
	if (!heap_wants_reports(heap))
		heap->wants[REPORT_PEAK] = true;
	array_for_each(event, heap_change_events)
		err = err ?: mp_declare(node, event);
	for (int report = 0, nr_drawn = 0; !err && report < NR_REPORTS; report++) {
		if (!heap->wants[report] || !mp_has_graph(node))
			continue;
		if (nr_drawn++)
			return mp_usage_error(
				"--flame-graph draws one report; choose one of --peak, --leaks, --growth, --churn and --allocations");
		mp_set_graph_title(node, heap_report_events[report].name);
	}
	heap_set_graph_type(heap);
	mp_declare_stacks(node);
	mp_set_graph_weight(node, "bytes", MP_FIELD_BYTES);
	mp_set_graph_sides(node, heap->compare, heap->load);
	return err ?: mp_declare_file(node, "--compare", heap->compare, MP_FILE_READ);
}

static const char *stable_function(struct heap_comparison *comparison, const char *function)
{
	const char *name = map_get(&comparison->stable_names, (uintptr_t)function);
	auto_buf struct buf text = {};

	if (name)
		return name;
	name_put_stable(&text, function);
	name = text.failed ? NULL : intern_string(&comparison->names, buf_string(&text));
	return !name || map_put(&comparison->stable_names, (uintptr_t)function, (void *)name) ?
		       NULL :
		       name;
}

/* libz.so.1.2.13 and libz-1.3.so are both [libz]. The program's own file may have been renamed. */
static const char *stable_module(struct heap_comparison *comparison, const char *module,
				 const char *program)
{
	const char *file = basename(module ?: "unknown"), *end = file;
	char name[NAME_MAX + 3];

	if (*file == '[')
		return intern_string(&comparison->names, file);
	if (strncmp(file, program, MP_COMM_SIZE - 1) == 0)
		return intern_string(&comparison->names, "[program]");
	while (*end && *end != '.' && !(*end == '-' && isdigit((u8)end[1])))
		end++;
	snprintf(name, sizeof(name), "[%.*s]", (int)(end - file), file);
	return intern_string(&comparison->names, name);
}

int compare_stable_frames(struct heap_comparison *comparison, const struct mp_stack *stack,
			  const char *program, struct mp_frames *frames)
{
	frame_vec *kept = &comparison->frames;
	int err = mp_stack_frames(comparison->heap->node, stack, frames);

	kept->nr = 0;
	for (size_t i = 0; !err && i < frames->nr; i++) {
		const struct mp_frame *frame = &frames->items[i];
		const char *name;

		if (frame_is_library(frame))
			continue;
		name = frame->function ? stable_function(comparison, frame->function) :
					 stable_module(comparison, frame->module, program);
		if (!name)
			return -ENOMEM;
		/* A function that the compiler has split seems to call itself. */
		if (!kept->nr || kept->items[kept->nr - 1].function != name)
			err = vec_push(kept, (struct mp_frame){ .function = name,
								.file = frame->file,
								.line = frame->line });
	}
	if (!err && !kept->nr && frames->nr) {
		const char *name = stable_module(comparison, frames->items->module, program);

		err = name ? vec_push(kept, (struct mp_frame){ .function = name }) : -ENOMEM;
	}
	*frames = (struct mp_frames){ kept->items, kept->nr };
	return err;
}

static const struct site_key *key_of(struct heap_comparison *comparison,
				     const struct mp_stack *stack, const char *program)
{
	auto_buf struct buf key = {};
	struct mp_frames frames;

	if (compare_stable_frames(comparison, stack, program, &frames))
		return NULL;
	buf_put(&key, &(struct site_key){ frames.nr }, sizeof(struct site_key));
	for (size_t i = 0; i < frames.nr; i++)
		buf_put(&key, &frames.items[i].function, sizeof(const char *));
	return key.failed ? NULL : intern_bytes(&comparison->keys, key.data, key.size);
}

static struct compared_program *find_program(struct heap_comparison *comparison, const char *comm)
{
	const char *name = intern_string(&comparison->program_names, comm);
	auto_free struct compared_program *program = NULL;

	if (!name)
		return NULL;
	if (intern_number(name) < comparison->programs.nr)
		return comparison->programs.items[intern_number(name)];
	program = calloc(1, sizeof(*program));
	if (!program || vec_push(&comparison->programs, program))
		return NULL;
	copy_string(program->name, name);
	return take(program);
}

/*
 * A block of s bytes that stands for w adds w * (w - s) to the variance. Only the mean size is
 * known here, and with mixed sizes that makes the variance somewhat too large.
 */
static double variance_of(struct block_sum sum, u64 sample_bytes)
{
	double size = fmax((double)sum.bytes * ONE_BLOCK / (double)MAX(sum.count, 1), 1);

	return sample_bytes ? (double)sum.bytes * size / expm1(size / (double)sample_bytes) : 0;
}

static int add_site(const struct heap_process *process, struct compared_program *program,
		    const struct call_site *site)
{
	struct heap_comparison *comparison = process->heap->comparison;
	struct compared_stack part = { program, .side = comparison->side, .pool = site->pool };
	u64 sample_bytes = site->pool == HEAP_BLOCKS ? process->sample_bytes :
			   site->pool == HEAP_GO     ? process->footprint.go.sample_bytes :
						       0;

	for (part.report = 0; part.report < NR_REPORTS; part.report++) {
		if (!process->heap->wants[part.report] ||
		    (site->pool == HEAP_GO && !heap_pool_is_seen(process, HEAP_GO)))
			continue;
		part.sum = heap_site_sum(process, site, part.report);
		if (part.report == REPORT_LEAKS && heap_site_leaks(process, site).runtime_pool)
			continue;
		if (!part.sum.bytes && !part.sum.count)
			continue;
		part.variance = variance_of(part.sum, sample_bytes);
		/* Growth is a difference of two estimates, and has the error of both. */
		if (part.report == REPORT_GROWTH)
			part.variance += 2 * variance_of(site->at_from, sample_bytes);
		part.number = comparison->stacks.nr;
		part.stack = part.stack ?: mp_stack_keep(process->heap->node, site->stack);
		part.key = part.key ?: key_of(comparison, site->stack, program->name);
		if (!part.stack || !part.key || vec_push(&comparison->stacks, part))
			return -ENOMEM;
	}
	return 0;
}

int compare_add_process(const struct heap_process *process)
{
	struct heap_comparison *comparison = process->heap->comparison;
	struct compared_recording *recording = &comparison->recordings[comparison->side];
	struct compared_program *program = find_program(comparison, process->comm);
	struct program_side *side;
	int err = 0;

	if (!program)
		return -ENOMEM;
	side = &program->sides[comparison->side];
	side->nr_processes++;
	side->allocated_bytes += process->pools[HEAP_BLOCKS].allocated.bytes +
				 process->pools[HEAP_GO].allocated.bytes;
	side->endings |= 1U << process->end.how;
	side->signals |= process->end.signal ? UINT64_C(1) << (process->end.signal - 1) : 0;
	side->exit_status = side->exit_status ?: process->end.exit_status;
	side->lacks_c_heap |= !heap_pool_is_seen(process, HEAP_BLOCKS) &&
			      process->footprint.go.flags & GO_HAS_C_CODE;
	recording->has_blocks |=
		side->allocated_bytes || process->pools[HEAP_BLOCKS].allocated.count;
	recording->has_recorder |= heap_pool_is_seen(process, HEAP_BLOCKS);
	recording->lacks_processes |=
		process->leaks.marking == MARKING_UNSEEN || heap_why_go_is_unseen(process);
	recording->reaches_from |=
		process->time_ns >= process->heap->start_ns + process->heap->from_ns;
	recording->lost += process->lost;
	recording->sample_bytes = MAX(recording->sample_bytes, process->sample_bytes);
	recording->go_sample_bytes =
		MAX(recording->go_sample_bytes, process->footprint.go.sample_bytes);
	comparison->time_ns = process->time_ns;
	vec_for_each(site, &process->sites)
		err = err ?: add_site(process, program, *site);
	return err;
}

static int read_recording(struct heap_comparison *comparison, enum compare_side side,
			  const char *path)
{
	struct compared_recording *recording = &comparison->recordings[side];
	int err;

	comparison->side = side;
	recording->path = path;
	comparison->heap->leaks.has_missed_processes = false;
	err = heap_load(comparison->heap, path, &recording->is_partial);
	recording->lacks_processes |= comparison->heap->leaks.has_missed_processes;
	if (!err && !recording->has_blocks)
		return mp_error(
			ENODATA,
			"cannot compare '%s': it has no allocations; record it again, and read the notes that memprof prints during that run",
			path);
	return err;
}

/* If each recording has just one program that the other lacks, the program has been renamed. */
static void pair_renamed_program(struct heap_comparison *comparison)
{
	struct compared_program *lone[NR_SIDES] = {};

	vec_for_each(program, &comparison->programs) {
		for (int side = 0; side < NR_SIDES; side++) {
			if (!(*program)->sides[side].allocated_bytes ||
			    (*program)->sides[!side].nr_processes)
				continue;
			if (lone[side])
				return;
			lone[side] = *program;
		}
	}
	if (!lone[SIDE_OLD] || !lone[SIDE_NEW])
		return;
	lone[SIDE_NEW]->sides[SIDE_OLD] = lone[SIDE_OLD]->sides[SIDE_OLD];
	lone[SIDE_NEW]->old_name = lone[SIDE_OLD]->name;
	lone[SIDE_OLD]->sides[SIDE_OLD] = (struct program_side){};
	vec_for_each(stack, &comparison->stacks) {
		if (stack->program == lone[SIDE_OLD])
			stack->program = lone[SIDE_NEW];
	}
}

static void comparison_fini(struct heap_comparison *comparison)
{
	comparison->heap->comparison = NULL;
	vec_for_each(program, &comparison->programs)
		free(*program);
	vec_fini(&comparison->programs);
	vec_fini(&comparison->stacks);
	vec_fini(&comparison->changes);
	vec_fini(&comparison->frames);
	interns_fini(&comparison->names);
	interns_fini(&comparison->keys);
	interns_fini(&comparison->program_names);
	map_fini(&comparison->stable_names, NULL);
	buf_fini(&comparison->gap);
}

int compare_run(struct heap *heap)
{
	guarded(comparison_fini) struct heap_comparison comparison = { heap };
	int err;

	heap->comparison = &comparison;
	err = read_recording(&comparison, SIDE_OLD, heap->compare);
	err = err ?: read_recording(&comparison, SIDE_NEW, heap->load);
	if (err)
		return err;
	pair_renamed_program(&comparison);
	err = compare_match(&comparison);
	if (err)
		return err;
	compare_sum(&comparison);
	compare_find_gap(&comparison);
	err = compare_report(&comparison);
	wrappers_note_unused(&heap->wrappers);
	/* Returning the gate's error would lose the report and the flame graph. */
	if (!err)
		mp_note_failure(heap->node, compare_gate(&comparison));
	return err;
}
