// SPDX-License-Identifier: GPL-2.0-only
/* Which findings there are, which of them are problems, and their order. */
#include "core/lib/base/words.h"
#include "profilers/why/why.h"

/* What does not grow is worth a finding from this size on, if it is a tenth of the target. */
#define MIN_BYTES (8 * MIB)
#define MIN_LEAK_BYTES MIB
#define MIN_PRESSURE 0.05
/* From this share of the time on, the stalls come first. */
#define SEVERE_PRESSURE 0.1
/* Growth is weighed against size by what it would add in this time, and waste counts more. */
#define HORIZON_SECONDS 3600
#define WASTE_WEIGHT 3
#define RECLAIMABLE_WEIGHT 0.5
/* Growth at less than this share of the fastest is a side effect, as that of page tables is. */
#define MIN_GROWTH_SHARE 0.05
#define MAX_ROWS 3

static series until_end(const struct why *why, const series *sizes)
{
	return series_until(sizes, why->end_ns);
}

static double member_rate(const struct why *why, const struct member *member)
{
	series sizes = until_end(why, &member->account.total);

	/* Any process grows while it starts. */
	if (series_span_ns(sizes) < series_span_ns(until_end(why, &why->whole.total)) / 2)
		return NAN;
	return series_rate(sizes, MIN_GROWTH_BYTES);
}

double rules_pressure(const struct why *why)
{
	series totals = why->stall_ns;

	return totals.nr < 2 ? NAN :
			       (double)excess_of(series_last(totals), totals.items->bytes) /
				       (double)series_span_ns(totals);
}

bool rules_is_near_limit(const struct why *why)
{
	return record_number(why->summary, "headroom_bytes") <
	       record_or_zero(why->summary, "limit_bytes") / 10;
}

struct finding *finding_add(struct why *why, struct member *member, enum cause cause, u64 bytes,
			    double rate)
{
	struct finding *finding = vec_add(&why->findings);

	if (!finding) {
		why->has_failed = true;
		finding = &why->findings.items[why->findings.nr - 1];
		vec_fini(&finding->rows);
	}
	*finding = (struct finding){ .cause = cause,
				     .category = "",
				     .member = member,
				     .bytes = bytes,
				     .explained_bytes = (u64)((double)bytes *
							      (member ? member->own_share : 1)),
				     .bytes_per_second = rate,
				     .gain_bytes = MP_MISSING,
				     .nr_processes = 1 };
	return finding;
}

struct why_evidence *finding_add_row(struct why *why, struct finding *finding, const char *kind,
				     const char *name, u64 bytes)
{
	struct why_evidence *row = vec_add(&finding->rows) ?: &why->spare_row;

	why->has_failed |= row == &why->spare_row;
	*row = (struct why_evidence){ 0,     kind,	 name,	     NULL, MP_MISSING,
				      bytes, MP_MISSING, MP_MISSING, NAN,  NAN };
	return row;
}

static int by_growth_and_size(const void *left, const void *right)
{
	const struct why_evidence *a = left, *b = right;

	return COMPARE(b->bytes_per_second, a->bytes_per_second) ?:
		       COMPARE(b->bytes, a->bytes)		 ?:
								   strcmp(a->name, b->name);
}

struct finding *finding_add_parts(struct why *why, struct member *member, enum cause cause,
				  u64 bytes, double rate)
{
	const struct account *account = member ? &member->account : &why->whole;
	struct finding *finding = finding_add(why, member, cause, bytes, rate);
	/* A snapshot gives the size of the mappings, so the parts must be those of its time. */
	u64 time_ns = member && member->latest.summary && cause == CAUSE_MAPPINGS ?
			      member->latest.look_ns :
			      why->end_ns;
	const struct why_part *part;

	map_for_each(part, &account->parts) {
		u64 size = series_last(series_until(&part->sizes, time_ns));
		double slope = rate > 0 ? series_slope(until_end(why, &part->sizes)) : 0;
		struct why_evidence *row;

		/* A larger part also has what a snapshot has found to be a heap. */
		if (part->cause != cause || !size || size > bytes + bytes / 4)
			continue;
		row = finding_add_row(why, finding, "part", part->name, size);
		row->bytes_per_second = slope >= rate / 100 ? slope : 0;
		row->category = part->category;
	}
	vec_sort(&finding->rows, by_growth_and_size);
	finding->count = finding->rows.nr;
	finding->rows.nr = MIN(finding->rows.nr, MAX_ROWS);
	while (finding->rows.nr > 1 &&
	       !finding->rows.items[finding->rows.nr - 1].bytes_per_second &&
	       finding->rows.items[finding->rows.nr - 1].bytes < bytes / 20)
		finding->rows.nr--;
	if (finding->rows.nr) {
		finding->subject = finding->rows.items->name;
		finding->category = finding->rows.items->category;
	}
	finding->estimated = member && cause == CAUSE_HUGE_PAGES;

	/* Without a whole snapshot, go by what usage infers from the libraries of the process. */
	if (!member || cause != CAUSE_MAPPINGS || !finding->subject ||
	    (member->latest.summary && !record_or_zero(member->latest.summary, "problems")))
		return finding;
	if (has_word("jvm v8", finding->category) && !member->latest.summary) {
		finding->cause = CAUSE_MANAGED_HEAP;
		finding->subject = strcmp(finding->category, "v8") == 0 ? "V8" : "JVM";
	} else if (strcmp(finding->category, "allocator") == 0 ||
		   (strcmp(finding->category, "python") == 0 && !member->latest.summary)) {
		finding->cause = CAUSE_HEAP;
	}
	return finding;
}

/* @whole_rate is that of all the memory to which the sum belongs. */
static void judge_sum(struct why *why, struct member *member, enum cause cause, double whole_rate)
{
	series sizes = until_end(why, &(member ? &member->account : &why->whole)->sums[cause]);
	double rate = series_rate(sizes, MIN_GROWTH_BYTES);

	if (rate > 0 && !(whole_rate > 0))
		rate = NAN;
	if (series_last(sizes))
		finding_add_parts(why, member, cause, series_last(sizes), rate);
}

/* The growth of the findings from @first on. */
static double blamed_since(const struct why *why, size_t first)
{
	double rate = 0;

	for (size_t i = first; i < why->findings.nr; i++) {
		if (why->findings.items[i].nr_processes)
			rate += fmax(why->findings.items[i].bytes_per_second, 0);
	}
	return rate;
}

static void judge_member(struct why *why, struct member *member)
{
	double rate = member_rate(why, member), rest;
	size_t first = why->findings.nr;
	enum cause unknown = CAUSE_ANONYMOUS;

	heaps_drop_outdated(why, member, rate > 0);
	judge_sum(why, member, CAUSE_STACKS, rate);
	judge_sum(why, member, CAUSE_HUGE_PAGES, rate);
	judge_sum(why, member, CAUSE_ANONYMOUS, rate);
	rest = rate - blamed_since(why, first);
	if (member->latest.summary) {
		heaps_judge(why, member, rest < rate / 10 ? 0 : rest);
		unknown = CAUSE_HEAP;
	} else {
		judge_sum(why, member, CAUSE_HEAP, rate);
		judge_sum(why, member, CAUSE_MAPPINGS, rate);
	}
	/* It is not known which share grows. The bytes belong to the findings above. */
	if (rate > 2 * blamed_since(why, first))
		finding_add(why, member, unknown,
			    series_last(until_end(why, &member->account.total)), rate)
			->explained_bytes = 0;
}

static void judge_stalls(struct why *why)
{
	double share = rules_pressure(why);
	u64 stalled_ns = 0;
	struct finding *finding;

	vec_for_each(site, &why->stalls)
		stalled_ns += site->duration_ns;
	/* The pressure of a process's cgroup may be that of other processes. */
	if (why->stalls_watched_ns && (!why->cgroup || isnan(share)))
		share = fmin((double)stalled_ns / (double)why->stalls_watched_ns, 1);
	else if (!why->cgroup && !rules_is_near_limit(why) &&
		 record_number(why->summary, "high_bytes") == MP_MISSING)
		return;
	if (!(share >= MIN_PRESSURE))
		return;
	finding = finding_add(why, NULL, CAUSE_STALLS, 0, NAN);
	finding->bytes = MP_MISSING;
	finding->share = share;
	sites_add_stalls(why, finding);
}

/* Each new process may be steady, while all of them together grow. */
static void judge_whole(struct why *why)
{
	series counts = until_end(why, &why->nr_processes);
	series kept = until_end(why, &why->unreclaimable);
	double rate = series_rate(kept, 4 * MIN_GROWTH_BYTES);
	struct finding *finding;

	if (!(rate > 2 * blamed_since(why, 0)))
		return;
	finding = finding_add(why, NULL,
			      series_rate(counts, 3) > 0 ? CAUSE_PROCESSES : CAUSE_ANONYMOUS,
			      series_last(kept), rate);
	finding->explained_bytes = 0;
	finding->count = counts.items->bytes;
	finding->nr_processes = series_last(counts);
}

/* What a program had at its peak is told only by the kernel, if no look was in time for it. */
static void judge_peak(struct why *why)
{
	struct mp_program_outcome outcome;

	if (why->program_pid && mp_program_read_outcome(mp_target(why->node)->program, &outcome) &&
	    outcome.peak_bytes != MP_MISSING && outcome.peak_bytes >= 2 * MIN_BYTES &&
	    outcome.peak_bytes / 2 > series_last(until_end(why, &why->whole.detail)))
		finding_add(why, NULL, CAUSE_PEAK, outcome.peak_bytes, NAN)->explained_bytes = 0;
}

static bool is_alike(const struct finding *a, const struct finding *b)
{
	return a->member && b->member && a->member != b->member && a->cause == b->cause &&
	       a->member->name == b->member->name && a->subject == b->subject &&
	       (a->bytes_per_second > 0) == (b->bytes_per_second > 0) &&
	       !a->explained_bytes == !b->explained_bytes;
}

/* The workers of a server have one finding together, in which a shared page counts once. */
static void merge_workers(struct why *why)
{
	vec_for_each(finding, &why->findings) {
		if (finding->bytes < MIN_LEAK_BYTES / 16 && !(finding->bytes_per_second > 0))
			continue;
		for (struct finding *first = why->findings.items; first < finding; first++) {
			if (!first->nr_processes || !is_alike(first, finding))
				continue;
			first->explained_bytes += finding->explained_bytes;
			first->bytes = first->explained_bytes ?: first->bytes + finding->bytes;
			first->bytes_per_second += finding->bytes_per_second;
			first->estimated |=
				fmin(first->member->own_share, finding->member->own_share) < 0.95;
			first->gain_bytes = MP_MISSING;
			first->nr_processes++;
			finding->nr_processes = 0;
			break;
		}
	}
}

static bool is_reclaimable(const struct finding *finding)
{
	return finding->cause == CAUSE_PAGE_CACHE || finding->cause == CAUSE_FILE;
}

static bool is_waste(const struct finding *finding)
{
	u64 own = finding->member ? series_last(finding->member->account.total) : 0;

	if (finding->cause == CAUSE_FRAGMENTATION)
		return finding->bytes >= MIN_BYTES && finding->bytes >= own / 3;
	return finding->cause == CAUSE_LEAK || (finding->cause == CAUSE_HUGE_PAGES && own);
}

/* Sets a score, which is 0 for a finding that is not worth showing. */
static void weigh(struct finding *finding, u64 total, double all_growth)
{
	bool is_leak = finding->cause == CAUSE_LEAK,
	     grows = finding->bytes_per_second > MIN_GROWTH_SHARE * all_growth;
	bool is_large = finding->explained_bytes >=
			(is_leak ? MAX(MIN_LEAK_BYTES, total / 50) : MAX(MIN_BYTES, total / 10));
	double growth = grows ? finding->bytes_per_second : 0;

	finding->problem = (grows && !is_reclaimable(finding)) || (is_large && is_waste(finding));
	finding->score = (double)finding->explained_bytes * (is_waste(finding) ? WASTE_WEIGHT : 1) +
			 HORIZON_SECONDS * growth;
	if (is_reclaimable(finding))
		finding->score = RECLAIMABLE_WEIGHT * (double)finding->explained_bytes + growth;
	if (finding->cause == CAUSE_STALLS) {
		finding->problem = true;
		finding->score = finding->share >= SEVERE_PRESSURE ? INFINITY : (double)total;
	} else if (finding->cause == CAUSE_PEAK) {
		finding->score = (double)finding->bytes;
	} else if (!finding->nr_processes || (!is_large && !grows)) {
		finding->score = 0;
	}
}

static int by_score(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->score, a->score) ?: COMPARE(a->cause, b->cause);
}

/* A target that has ended is described at its largest, and not while it was freeing its memory. */
static void choose_end(struct why *why)
{
	u64 most = 0;

	vec_for_each(point, &why->whole.detail) {
		if (why->has_ended && point->bytes >= most - most / 50) {
			most = MAX(most, point->bytes);
			why->end_ns = point->time_ns;
		}
	}
}

static int by_explained_bytes(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->explained_bytes, a->explained_bytes);
}

/* A large target may have only small parts. Then the largest of them are worth showing. */
static void admit_small(struct why *why, u64 total)
{
	u64 rest = total;

	vec_for_each(finding, &why->findings)
		rest = excess_of(rest, finding->score > 0 ? finding->explained_bytes : 0);
	vec_sort(&why->findings, by_explained_bytes);
	vec_for_each(finding, &why->findings) {
		if (finding->score > 0 || !finding->nr_processes || finding->bytes_per_second > 0)
			continue;
		if (rest < MAX(total / 2, 2 * MIN_BYTES) || finding->explained_bytes < total / 1000)
			break;
		finding->score = (double)finding->explained_bytes *
				 (is_reclaimable(finding) ? RECLAIMABLE_WEIGHT : 1);
		rest = excess_of(rest, finding->explained_bytes);
	}
}

static void keep_best(struct why *why, u64 total)
{
	double all_growth = 0;
	size_t nr = 0;

	vec_for_each(finding, &why->findings) {
		if (!is_reclaimable(finding))
			all_growth = fmax(all_growth, finding->bytes_per_second);
	}
	vec_for_each(finding, &why->findings)
		weigh(finding, total, all_growth);
	admit_small(why, total);
	vec_sort(&why->findings, by_score);
	vec_for_each(finding, &why->findings) {
		if (finding->score > 0)
			nr++;
		else
			vec_fini(&finding->rows);
	}
	why->findings.nr = nr;
	/* The kernel's counters are read one after another, so they may not quite add up. */
	vec_for_each(finding, &why->findings) {
		finding->explained_bytes = MIN(finding->explained_bytes, total);
		total -= finding->explained_bytes;
	}
}

/*
 * The faults are the whole process's, so they go with the finding that has most of its growth. In a
 * managed heap they are mostly those of the collector.
 */
static bool explains_faults(const struct why *why, const struct finding *finding)
{
	return finding->member && finding->cause != CAUSE_MANAGED_HEAP &&
	       finding->bytes_per_second > fmax(member_rate(why, finding->member) / 2, 0);
}

int rules_judge(struct why *why)
{
	guarded(members_fini) member_vec members = {};
	int err;

	choose_end(why);
	err = vec_reserve(&why->findings, 1) ?: looks_rank_members(why, why->end_ns, &members);
	if (err)
		return err;
	vec_for_each(member, &members)
		judge_member(why, *member);
	merge_workers(why);
	for (enum cause cause = 0; cause < NR_PART_CAUSES; cause++)
		judge_sum(why, NULL, cause, 1);

	judge_whole(why);
	judge_stalls(why);
	judge_peak(why);
	vec_for_each(finding, &why->findings) {
		if (finding->cause == CAUSE_MANAGED_HEAP && !(finding->bytes_per_second > 0))
			why_note(
				why,
				"A leak inside a garbage-collected heap does not show until the resident size of that heap grows.");
	}
	keep_best(why, series_last(until_end(why, &why->whole.detail)));
	if (!why->findings.nr)
		finding_add(why, NULL, CAUSE_NONE, 0, NAN)->bytes = MP_MISSING;
	vec_for_each(finding, &why->findings) {
		finding->rank = finding - why->findings.items + 1;
		if (explains_faults(why, finding))
			sites_add_faults(why, finding);
		wording_describe(why, finding);
	}
	return why->has_failed ? -ENOMEM : 0;
}
