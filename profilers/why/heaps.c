// SPDX-License-Identifier: GPL-2.0-only
/* What the snapshots of a process say of its heap, and of the mappings that are not its heap. */
#include "core/lib/base/error.h"
#include "profilers/why/why.h"

/* snapshot gets this share of --max-pause. On a busy machine, it may need 160ms more to let go. */
#define PAUSE_SHARE 0.6
#define MAX_ROWS 3
/* A share of the heap must have this part of the process's growth to be blamed for it. */
#define MIN_GROWTH_SHARE 0.2

/* A share of the memory at one snapshot. The shares do not overlap. */
struct share {
	enum cause cause;
	const char *subject;
	u64 bytes, count;
	u64 resident;
	struct mp_record **holder; /* those below it follow */
};

typedef VEC(struct share) share_vec;

static void snapshot_fini(struct why_snapshot *snapshot)
{
	records_fini(&snapshot->records);
	*snapshot = (struct why_snapshot){};
}

void heaps_fini(struct member *member)
{
	snapshot_fini(&member->earlier);
	snapshot_fini(&member->latest);
}

static const struct mp_record *find_record(const record_vec *records, const char *event)
{
	vec_for_each(record, records) {
		if (record_is(*record, event))
			return *record;
	}
	return NULL;
}

int heaps_take(struct why *why, struct member *member)
{
	u64 left_ns = excess_of((u64)(PAUSE_SHARE * (double)why->max_pause_ns), member->paused_ns);
	const struct mp_record *summary;
	int err;

	/* A snapshot that failed may have used all the time that was left. */
	if (member->refusal || left_ns <= record_or_zero(member->latest.summary, "pause_ns"))
		return 0;
	/* snapshot shows its own progress. */
	report_progress(why, NULL);
	err = why_step(why,
		       WORDS("snapshot", "-p", TEXTF("%d", member->pid), "--max-pause",
			     TEXTF("%" PRIu64 "ns", left_ns)),
		       0);
	summary = find_record(&why->received, "snapshot-summary");
	if (err || !summary) {
		const struct mp_record *refusal = find_record(&why->received, "snapshot-refusal");

		member->paused_ns += record_or_zero(refusal, "pause_ns");
		member->needed_pause_ns = record_or_zero(refusal, "needed_pause_ns");
		member->refusal = why_text(
			why, "%s", err ? error_message(err) : "the snapshot was interrupted");
		error_clear();
		return 0;
	}
	member->paused_ns += record_or_zero(summary, "pause_ns");
	snapshot_fini(&member->earlier);
	member->earlier = member->latest;
	member->latest = (struct why_snapshot){ why->received, summary, why->end_ns, member->name };
	why->received = (record_vec){};
	return 0;
}

static u64 size_at(const struct member *member, u64 time_ns)
{
	return series_last(series_until(&member->account.total, time_ns));
}

u64 heaps_size_at_snapshot(const struct member *member)
{
	return size_at(member, member->latest.look_ns);
}

bool heaps_is_outdated(const struct member *member, u64 time_ns)
{
	u64 then = heaps_size_at_snapshot(member), now = size_at(member, time_ns);

	return member->latest.name != member->name || MAX(then, now) > MIN(then, now) / 2 * 3 + MIB;
}

void heaps_drop_outdated(const struct why *why, struct member *member, bool grows)
{
	while (member->latest.summary && heaps_is_outdated(member, why->end_ns)) {
		/* What grew until the snapshot is still the best guess at what has grown since. */
		if (grows && member->latest.name == member->name &&
		    member->latest.look_ns < why->end_ns &&
		    heaps_size_at_snapshot(member) < size_at(member, why->end_ns))
			return;
		snapshot_fini(&member->latest);
		member->latest = member->earlier;
		member->earlier = (struct why_snapshot){};
	}
	if (member->earlier.name != member->latest.name)
		snapshot_fini(&member->earlier);
}

static void add_share(struct why *why, share_vec *shares, struct share share)
{
	if (share.bytes)
		why->has_failed |= !!vec_push(shares, share);
}

static int by_block_size(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return COMPARE(a->count ? a->bytes / a->count : 0, b->count ? b->bytes / b->count : 0);
}

static u64 sum_at(const struct member *member, enum cause cause, u64 time_ns)
{
	return series_last(series_until(&member->account.sums[cause], time_ns));
}

static u64 heap_and_mappings_at(const struct member *member, u64 time_ns)
{
	return sum_at(member, CAUSE_HEAP, time_ns) + sum_at(member, CAUSE_MAPPINGS, time_ns);
}

static void list_shares(struct why *why, const struct member *member,
			const struct why_snapshot *snapshot, share_vec *shares)
{
	const struct mp_record *summary = snapshot->summary;
	const struct mp_record *managed = find_record(&snapshot->records, "snapshot-managed");
	u64 left = heap_and_mappings_at(member, snapshot->look_ns);
	u64 heap = MIN(record_or_zero(summary, "heap_bytes"), left);
	u64 collected = MIN(record_or_zero(managed, "bytes"), left - heap);
	u64 others =
		MIN(left - heap - collected, sum_at(member, CAUSE_MAPPINGS, snapshot->look_ns));

	add_share(why, shares,
		  (struct share){ CAUSE_FRAGMENTATION, "",
				  record_or_zero(summary, "resident_free_bytes") });
	add_share(why, shares,
		  (struct share){ CAUSE_LEAK, "", record_or_zero(summary, "leaked_bytes"),
				  record_or_zero(summary, "leaked_count") });
	vec_for_each(record, &snapshot->records) {
		if (record_is(*record, "snapshot-holder") && !record_number(*record, "depth"))
			add_share(why, shares,
				  (struct share){ CAUSE_RETAINED,
						  why_text(why, "%s", record_text(*record, "path")),
						  record_or_zero(*record, "bytes"),
						  record_or_zero(*record, "count"),
						  .holder = record });
	}
	/* Only large blocks can have pages that were never touched, so they get what is left. */
	vec_sort(shares, by_block_size);
	vec_for_each(share, shares) {
		share->resident = MIN(share->bytes, heap);
		heap -= share->resident;
	}
	add_share(why, shares,
		  (struct share){ CAUSE_MANAGED_HEAP,
				  why_text(why, "%s", record_text(managed, "runtime")),
				  record_or_zero(managed, "bytes"), .resident = collected });
	add_share(why, shares, (struct share){ CAUSE_MAPPINGS, "", others, .resident = others });
}

static u64 key_of(const struct share *share)
{
	return hash_word(share->cause, *share->subject ? (uintptr_t)share->subject : 0);
}

/* How much the heap and the mappings grew from the first look until the latest snapshot. */
static u64 growth_before_snapshot(const struct member *member)
{
	return excess_of(heap_and_mappings_at(member, member->latest.look_ns),
			 heap_and_mappings_at(member, member->account.detail.items->time_ns));
}

static u64 holder_growth(const struct member *member, const struct mp_record *holder)
{
	u64 bytes = record_or_zero(holder, "bytes");

	vec_for_each(record, &member->earlier.records) {
		if (record_is(*record, "snapshot-holder") &&
		    strcmp(record_text(*record, "path"), record_text(holder, "path")) == 0)
			return excess_of(bytes, record_or_zero(*record, "bytes"));
	}
	return bytes;
}

/*
 * Whether @holder has most of the growth of @root, or most of its bytes if @growth is 0. With one
 * snapshot, a holder is known to grow only if the rest of the root is too small for that growth.
 */
static bool is_main_holder(const struct member *member, const struct share *root,
			   const struct mp_record *holder, u64 growth)
{
	u64 bytes = record_or_zero(holder, "bytes");

	if (!growth)
		return bytes > root->bytes / 2;
	if (!member->earlier.summary)
		return bytes > root->bytes / 2 && excess_of(root->bytes, bytes) <= growth / 2;
	return bytes > growth / 2 && holder_growth(member, holder) > growth / 2;
}

/* Follows the holders below a root for as long as one of them is to blame for most of it. */
static void add_holder_rows(struct why *why, struct finding *finding, const struct share *share)
{
	const struct member *member = finding->member;
	const record_vec *records = &member->latest.records;
	u64 depth = 0, growth = 0;

	if (finding->bytes_per_second > 0)
		growth = member->earlier.summary ? holder_growth(member, *share->holder) :
						   growth_before_snapshot(member);
	for (struct mp_record **at = share->holder; at < records->items + records->nr; at++) {
		u64 bytes = record_or_zero(*at, "bytes");
		struct why_evidence *row;

		if (!record_is(*at, "snapshot-holder") ||
		    (at > share->holder && !record_number(*at, "depth")))
			break;
		if (record_number(*at, "depth") != depth ||
		    !is_main_holder(member, share, *at, growth))
			continue;
		row = finding_add_row(why, finding, "holder", record_text(*at, "path"), bytes);
		row->count = record_or_zero(*at, "count");
		if (*record_text(*at, "file")) {
			row->file = record_text(*at, "file");
			row->line = record_number(*at, "line");
		}
		depth++;
	}
}

static void add_group_rows(struct why *why, struct finding *finding, const char *kind,
			   const char *size_field)
{
	const char *event = TEXTF("snapshot-%s", kind);

	vec_for_each(record, &finding->member->latest.records) {
		u64 bytes = record_or_zero(*record, size_field);
		const char *type = record_text(*record, "type");
		struct why_evidence *row = NULL;

		if (!record_is(*record, event))
			continue;
		/* The direct and the indirect leaks of a type have a record each. */
		vec_for_each(same, &finding->rows)
			row = strcmp(same->name, type) == 0 ? same : row;
		if (!row && finding->rows.nr < MAX_ROWS && bytes > finding->bytes / 20) {
			row = finding_add_row(why, finding, kind, type, 0);
			row->count = 0;
		}
		if (row) {
			row->bytes += bytes;
			row->count += record_or_zero(*record, "count");
		}
	}
}

static void add_finding(struct why *why, struct member *member, const struct share *share,
			double rate)
{
	struct finding *finding =
		share->cause == CAUSE_MAPPINGS ?
			finding_add_parts(why, member, CAUSE_MAPPINGS, share->bytes, rate) :
			finding_add(why, member, share->cause, share->bytes, rate);

	finding->explained_bytes = (u64)((double)share->resident * member->own_share);
	finding->count = share->count;
	if (*share->subject)
		finding->subject = share->subject;
	if (share->holder)
		add_holder_rows(why, finding, share);
	if (share->cause == CAUSE_LEAK) {
		add_group_rows(why, finding, "leak", "bytes");
		finding->gain_bytes = share->resident;
	} else if (share->cause == CAUSE_FRAGMENTATION) {
		add_group_rows(why, finding, "pin", "pinned_bytes");
		finding->gain_bytes = record_number(member->latest.summary, "releasable_bytes");
	}
}

/* A share's growth between the two snapshots, if that has much of the process's. */
static double compare_shares(const struct member *member, const struct share *share,
			     const struct map *earlier, double whole_rate)
{
	const struct share *before = map_get(earlier, key_of(share));
	u64 growth = excess_of(share->resident, before ? before->resident : 0);
	double rate =
		(double)growth * 1e9 / (double)(member->latest.look_ns - member->earlier.look_ns);

	return rate >= MIN_GROWTH_SHARE * whole_rate ? rate : 0;
}

/*
 * With one snapshot, a share is known to grow only if all others together are too small to have
 * what was added before that snapshot.
 */
static double infer_rate(const struct member *member, const struct share *share, double whole_rate)
{
	u64 now = heap_and_mappings_at(member, member->latest.look_ns);
	bool must_grow = excess_of(now, share->resident) < growth_before_snapshot(member) / 4;

	return must_grow ? whole_rate : NAN;
}

void heaps_judge(struct why *why, struct member *member, double whole_rate)
{
	const struct mp_record *problem = find_record(&member->latest.records, "snapshot-problem");
	share_vec before = {}, after = {};
	struct map earlier = {};

	if (member->earlier.summary)
		list_shares(why, member, &member->earlier, &before);
	list_shares(why, member, &member->latest, &after);
	vec_for_each(share, &before)
		why->has_failed |= !!map_put(&earlier, key_of(share), share);
	vec_for_each(share, &after) {
		double rate = whole_rate;

		if (rate > 0)
			rate = member->earlier.summary ?
				       compare_shares(member, share, &earlier, rate) :
				       infer_rate(member, share, rate);
		add_finding(why, member, share, rate);
	}
	if (problem)
		why_note(why, "The snapshot of process %d is partial: %s.", member->pid,
			 record_text(problem, "text"));
	map_fini(&earlier, NULL);
	vec_fini(&before);
	vec_fini(&after);
}
