// SPDX-License-Identifier: GPL-2.0-only
/* What makes a comparison untrustworthy, and the verdicts of --fail-above. */
#include <signal.h>

#include "profilers/heap/compare.h"
#include "profilers/heap/heap.h"

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define CRASH_SIGNALS                                                                          \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | \
	 SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGTRAP))
/* One time in twenty, this many times the sampling distance are allocated and none is sampled. */
#define UNSEEN_DISTANCES 3
/* That practically never happens with this many. */
#define SURELY_SEEN_DISTANCES 20

static bool ended(const struct program_side *side, enum heap_ending how)
{
	return side->endings & 1U << how;
}

static void put_signal_gap(struct buf *gap, const char *name, u64 signals, const char *path)
{
	int signal = __builtin_ctzll(signals) + 1;

	buf_printf(gap, "%s was ended by signal %d (%s) in '%s'; fix the failure, and record again",
		   name, signal, strsignal(signal), path);
}

/* Whether the new recording lacks a program, or did not see the program's allocator. */
static bool is_missing(const struct heap_comparison *comparison,
		       const struct compared_program *program)
{
	const struct program_side *new = &program->sides[SIDE_NEW];
	u64 distance = new->nr_processes ? comparison->recordings[SIDE_NEW].sample_bytes : 0;

	return !new->allocated_bytes &&
	       program->sides[SIDE_OLD].allocated_bytes / SURELY_SEEN_DISTANCES > distance &&
	       (program->nr_kept || !mp_option_given(comparison->heap->node, "filter"));
}

/* A program that ends early uses little memory. A server, though, is always ended by a signal. */
static void find_program_gap(struct heap_comparison *comparison,
			     const struct compared_program *program)
{
	const struct program_side *old = &program->sides[SIDE_OLD],
				  *new = &program->sides[SIDE_NEW];
	const char *old_path = comparison->recordings[SIDE_OLD].path, *name = program->name;
	const char *new_path = comparison->recordings[SIDE_NEW].path;
	u64 expected = ended(old, HEAP_VANISHED) ? ~CRASH_SIGNALS : old->signals & ~CRASH_SIGNALS;
	struct buf *gap = &comparison->gap;

	if (new->signals & ~expected)
		put_signal_gap(gap, name, new->signals & ~expected, new_path);
	else if (old->signals & CRASH_SIGNALS)
		put_signal_gap(gap, name, old->signals & CRASH_SIGNALS, old_path);
	else if (new->exit_status &&new->exit_status != old->exit_status)
		buf_printf(
			gap,
			"%s exited with status %u in '%s', but not in '%s'; fix the failure, and record again",
			name, new->exit_status, new_path, old_path);
	else if (is_missing(comparison, program))
		buf_printf(
			gap,
			"%s allocated in '%s', but no allocation of it was seen in '%s'; record both runs in the same way, or leave that program out with --filter",
			name, old_path, new_path);
	else if (!old->nr_processes || !new->nr_processes)
		return;
	else if (old->lacks_c_heap != new->lacks_c_heap)
		buf_printf(
			gap,
			"what the C code of %s allocates is n/a in '%s', but not in the other recording; link and record both programs in the same way",
			name, new->lacks_c_heap ? new_path : old_path);
	else if (ended(new, HEAP_VANISHED) && !ended(old, HEAP_VANISHED) &&
		 !ended(old, HEAP_KILLED))
		buf_printf(gap, "%s may have been killed in '%s'; record again", name, new_path);
	else if (ended(old, HEAP_DETACHED) != ended(new, HEAP_DETACHED))
		buf_printf(
			gap,
			"%s was still running at the end of '%s', but not of the other recording; record both runs in the same way",
			name, ended(new, HEAP_DETACHED) ? new_path : old_path);
}

void compare_find_gap(struct heap_comparison *comparison)
{
	struct buf *gap = &comparison->gap;

	array_for_each(recording, comparison->recordings) {
		if (!gap->size && recording->is_partial)
			buf_printf(gap, "'%s' is cut short; record again", recording->path);
		if (!gap->size && recording->lacks_processes)
			buf_printf(
				gap,
				"'%s' lacks the heap of a process, such as one that is sanitized, or static and stripped; record only programs that memprof can follow",
				recording->path);
		if (!gap->size && !recording->reaches_from)
			buf_printf(
				gap,
				"'%s' ends before --from; give an earlier time, or record for longer",
				recording->path);
		if (!gap->size && recording->lost)
			buf_printf(gap,
				   "'%s' lost %" PRIu64
				   " event%s; record again with --sample, or with '-- PROGRAM'",
				   recording->path, recording->lost, plural(recording->lost));
	}
	vec_for_each(program, &comparison->programs) {
		if (!gap->size)
			find_program_gap(comparison, *program);
	}
}

double compare_standard_error(const struct heap_comparison *comparison,
			      const struct amounts *amounts, enum heap_pool pool, double factor)
{
	double errors[NR_SIDES];

	for (int side = 0; side < NR_SIDES; side++) {
		const struct compared_recording *recording = &comparison->recordings[side];
		double unseen =
			UNSEEN_DISTANCES * (double)(pool == HEAP_GO ? recording->go_sample_bytes :
								      recording->sample_bytes);

		errors[side] = fmax(sqrt(amounts->variances[side]), unseen / ERRORS_OF_95_PERCENT);
	}
	return pool != HEAP_MAPPINGS ? hypot(errors[SIDE_NEW], factor * errors[SIDE_OLD]) : 0;
}

bool compare_has_total(const struct heap_comparison *comparison, enum heap_report report,
		       enum heap_pool pool)
{
	return comparison->heap->wants[report] &&
	       (comparison->totals[report][pool].nr_sites ||
		(pool == HEAP_BLOCKS && comparison->recordings[SIDE_NEW].has_recorder &&
		 !mp_option_given(comparison->heap->node, "filter")));
}

enum gate_verdict compare_judge(struct heap_comparison *comparison, enum heap_report report,
				enum heap_pool pool, const char **gap)
{
	const struct amounts *amounts = &comparison->totals[report][pool].amounts;
	const struct compared_recording *recordings = comparison->recordings;
	double limit = comparison->heap->fail_above, old = (double)amounts->sums[SIDE_OLD].bytes;
	double excess = (double)amounts->sums[SIDE_NEW].bytes - old - old * limit / 100;
	double margin = ERRORS_OF_95_PERCENT *
			compare_standard_error(comparison, amounts, pool, 1 + limit / 100);

	*gap = NULL;
	if (comparison->gap.size)
		*gap = buf_string(&comparison->gap);
	else if (report == REPORT_PEAK && pool == HEAP_BLOCKS &&
		 recordings[SIDE_OLD].sample_bytes != recordings[SIDE_NEW].sample_bytes)
		*gap = "sampling makes a peak too high, and the recordings differ in --sample; record both in the same way";
	else if (fabs(excess) < margin)
		*gap = "the sampling error is too large to tell whether the rise is above the limit; record with a smaller --sample or with none, or raise the limit";
	if (*gap)
		return GATE_LACKS_DATA;
	return excess > 0 ? GATE_ROSE : GATE_PASSES;
}

int compare_gate(struct heap_comparison *comparison)
{
	struct heap *heap = comparison->heap;
	guarded(gate_fini) struct gate gate = { heap->fail_above, heap->compare, heap->load };

	if (comparison->gap.failed)
		return -ENOMEM;
	if (!mp_option_given(heap->node, "fail-above")) {
		if (comparison->gap.size)
			mp_note("the comparison may mislead: %s", buf_string(&comparison->gap));
		return 0;
	}
	for (int report = 0; report < NR_REPORTS; report++) {
		for (int pool = 0; pool < NR_REPORTED_POOLS; pool++) {
			enum gate_verdict verdict;
			const char *gap;

			if (!compare_has_total(comparison, report, pool))
				continue;
			verdict = compare_judge(comparison, report, pool, &gap);
			gate_add(&gate, compare_subject(report, pool), verdict, gap);
		}
	}
	return gate_decide(
		&gate,
		mp_option_given(heap->node, "filter") ?
			"--filter keeps no call site; change the filter" :
			"neither recording has a call site in that report; choose another report");
}
