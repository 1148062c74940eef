// SPDX-License-Identifier: GPL-2.0-only
/* The reports that rank call sites: peak, leaks, growth, churn, allocations and failures. */
#include "profilers/heap/heap.h"

struct ranked_site {
	const struct mp_stack *stack;
	struct block_sum sum;
	u64 footprint_bytes; /* see footprint.h; or MP_MISSING */
	struct site_leaks leaks;
};

/* One report on one pool. */
struct site_ranking {
	const struct heap_process *process;
	enum heap_report report;
	enum heap_pool pool;
	bool is_managed;
	VEC(struct ranked_site) sites;
	/* Of the sites that --filter keeps, including those that -N and --top leave out */
	struct block_sum total, lost;
	size_t nr_kept;
	u64 footprint_bytes, unmeasured_bytes;
	size_t nr_footprints; /* those for which that is known */
};

static struct block_sum growth_of(const struct heap_process *process, const struct call_site *site)
{
	const struct heap *heap = process->heap;
	bool has_ended = process->time_ns >= heap->start_ns + heap->to_ns;
	struct block_sum to = has_ended ? site->at_to : site->live, from = site->at_from;

	if (process->time_ns < heap->start_ns + heap->from_ns || to.bytes <= from.bytes)
		return (struct block_sum){};
	return (struct block_sum){ to.bytes - from.bytes, to.count - MIN(to.count, from.count) };
}

struct block_sum heap_site_sum(const struct heap_process *process, const struct call_site *site,
			       enum heap_report report)
{
	switch (report) {
	case REPORT_PEAK:
		return site->nr_peaks == process->pools[site->pool].nr_peaks ? site->at_peak :
									       site->live;
	case REPORT_LEAKS:
		return heap_leaked_sum(site);
	case REPORT_GROWTH:
		return growth_of(process, site);
	case REPORT_CHURN:
		return site->short_lived;
	case REPORT_FAILURES:
		return site->failed;
	default:
		return site->allocated;
	}
}

static u64 footprint_of(const struct heap_process *process, const struct call_site *site,
			enum heap_report report)
{
	if (!site->footprint)
		return MP_MISSING;
	switch (report) {
	case REPORT_PEAK:
		return site->footprint->at_peak;
	case REPORT_LEAKS:
		return site->suppression ? MP_MISSING : footprint_now(process, site->footprint);
	case REPORT_GROWTH:
		return footprint_growth(process, site->footprint);
	case REPORT_ALLOCATIONS:
		return site->footprint->most;
	default:
		return MP_MISSING;
	}
}

static int by_bytes(const void *first, const void *second)
{
	const struct ranked_site *a = first, *b = second;

	return COMPARE(b->sum.bytes, a->sum.bytes) ?: COMPARE(b->sum.count, a->sum.count);
}

static int by_lost_bytes(const void *first, const void *second)
{
	const struct site_leaks *a = &((const struct ranked_site *)first)->leaks;
	const struct site_leaks *b = &((const struct ranked_site *)second)->leaks;
	int order = COMPARE(b->lost.bytes, a->lost.bytes) ?: COMPARE(b->lost.count, a->lost.count);

	order = order ?: COMPARE(!!a->runtime_pool, !!b->runtime_pool);
	return order ?: by_bytes(first, second);
}

/* A site that was not measured may hold something, so it comes before those that hold nothing. */
static u64 footprint_rank(const struct ranked_site *site)
{
	return site->footprint_bytes == MP_MISSING ? 1 : site->footprint_bytes;
}

static int by_footprint(const void *first, const void *second)
{
	return COMPARE(footprint_rank(second), footprint_rank(first)) ?: by_bytes(first, second);
}

/* The cost of churn is the number of calls. */
static int by_count(const void *first, const void *second)
{
	const struct ranked_site *a = first, *b = second;

	return COMPARE(b->sum.count, a->sum.count) ?: by_bytes(a, b);
}

static bool shows_resident(const struct site_ranking *ranking)
{
	return ranking->pool == HEAP_MAPPINGS && ranking->nr_footprints;
}

static struct mp_record record_of(const struct site_ranking *ranking,
				  const struct ranked_site *site, struct site_row *row)
{
	struct mp_record record = heap_record_of(
		ranking->process, &heap_report_events[ranking->report], row, sizeof(*row));

	*row = heap_site_row(ranking->process, ranking->pool, site->sum);
	row->share = (double)row->bytes / (double)MAX(ranking->total.bytes, 1);
	row->managed = ranking->is_managed;
	heap_set_footprint(row, ranking->pool, site->footprint_bytes);
	if (shows_resident(ranking))
		row->share = site->footprint_bytes == MP_MISSING ?
				     NAN :
				     (double)site->footprint_bytes /
					     (double)MAX(ranking->footprint_bytes, 1);
	row->size_intro = row->count == 1 ? "of" : "of up to";
	if (ranking->report == REPORT_LEAKS)
		heap_fill_leak_row(ranking->process, ranking->pool, &site->leaks, row);
	record.stack = site->stack;
	return record;
}

static int rank_sites(struct site_ranking *ranking)
{
	vec_for_each(site, &ranking->process->sites) {
		struct ranked_site ranked = {
			(*site)->stack, heap_site_sum(ranking->process, *site, ranking->report),
			footprint_of(ranking->process, *site, ranking->report)
		};
		bool has_footprint = ranked.footprint_bytes != MP_MISSING;
		struct mp_record record;
		struct site_row row;

		if ((*site)->pool != ranking->pool ||
		    ((*site)->footprint && (*site)->footprint->is_managed) != ranking->is_managed ||
		    (!ranked.sum.bytes && !ranked.sum.count &&
		     !(has_footprint && ranked.footprint_bytes)))
			continue;
		if (ranking->report == REPORT_LEAKS)
			ranked.leaks = heap_site_leaks(ranking->process, *site);
		if (vec_push(&ranking->sites, ranked))
			return -ENOMEM;
		record = record_of(ranking, &ranked, &row);
		if (!row.runtime && mp_filter_keeps(ranking->process->heap->node, &record)) {
			block_sum_add(&ranking->lost, ranked.leaks.lost);
			block_sum_add(&ranking->total, ranked.sum);
			ranking->nr_kept++;
			ranking->footprint_bytes += has_footprint ? ranked.footprint_bytes : 0;
			ranking->unmeasured_bytes += has_footprint ? 0 : ranked.sum.bytes;
			ranking->nr_footprints += has_footprint;
		}
	}
	/* In Go, garbage comes and goes, so a growth is judged by what survives. */
	if (ranking->pool == HEAP_MAPPINGS || ranking->report == REPORT_GROWTH)
		vec_sort(&ranking->sites, by_footprint);
	else
		vec_sort(&ranking->sites,
			 ranking->report == REPORT_CHURN ? by_count : by_lost_bytes);
	return 0;
}

static void add_title(const struct site_ranking *ranking, const char *noun, struct mp_report *text)
{
	const struct heap_process *process = ranking->process;
	struct site_row total = heap_site_row(process, ranking->pool, ranking->total);
	const char *about = total.estimated ? "~" : "";
	const char *count = MP_FORMAT(MP_UNIT_COUNT, total.count);
	auto_buf struct buf title = {};

	if (ranking->report == REPORT_FAILURES)
		buf_printf(&title, "Failed %ss: %s", noun, count);
	else if (ranking->report == REPORT_PEAK)
		buf_printf(&title, "At the peak of the %s (%.3f s)",
			   ranking->pool == HEAP_GO ? "Go heap" : total.pool,
			   heap_seconds(process, process->pools[ranking->pool].peak_ns));
	else if (ranking->report == REPORT_CHURN)
		buf_printf(&title, "Freed within %s",
			   MP_FORMAT(MP_UNIT_NANOSECONDS, process->heap->lifetime_ns));
	else
		buf_puts(&title, ranking->report == REPORT_LEAKS  ? "Not freed" :
				 ranking->report == REPORT_GROWTH ? "Grown by" :
								    "Allocated");
	if (ranking->is_managed && (ranking->pool != HEAP_GO || ranking->report != REPORT_PEAK))
		buf_printf(&title, ", in the %s", heap_managed_name(process));
	if (ranking->report != REPORT_FAILURES)
		buf_printf(&title, ": %s%s byte%s in %s%s %s%s", about,
			   MP_FORMAT(MP_UNIT_COUNT, total.bytes), plural(total.bytes), about, count,
			   noun, plural(total.count));
	mp_report_gap(text);
	mp_report_line(text, "%s, from %s call site%s%s", buf_string(&title),
		       MP_FORMAT(MP_UNIT_COUNT, ranking->nr_kept), plural(ranking->nr_kept),
		       mp_option_given(process->heap->node, "filter") ? " after --filter" : "");
	if (ranking->report == REPORT_LEAKS && ranking->pool == HEAP_BLOCKS)
		heap_add_leak_totals(process, ranking->total, ranking->lost, text);
}

static void add_resident_total(const struct site_ranking *ranking, struct mp_report *text)
{
	const struct heap_process *process = ranking->process;
	const char *bytes = MP_FORMAT(MP_UNIT_COUNT, ranking->footprint_bytes);

	if (ranking->report == REPORT_PEAK)
		mp_report_line(text, "Resident, when the mappings held the most (%.3f s): %s bytes",
			       heap_seconds(process, process->footprint.most_ns), bytes);
	else if (ranking->report == REPORT_LEAKS)
		mp_report_line(text, "Resident, at %.3f s: %s bytes",
			       heap_seconds(process, process->footprint.usage_ns), bytes);
	else if (ranking->report == REPORT_GROWTH)
		mp_report_line(text, "Resident, grown by: %s bytes", bytes);
	else
		mp_report_line(text, "Resident, as the sum of each call site's maximum: %s bytes",
			       bytes);
	if (ranking->unmeasured_bytes)
		mp_report_line(
			text,
			"Not measured, since they were not mapped at that moment: %s bytes of mappings",
			MP_FORMAT(MP_UNIT_COUNT, ranking->unmeasured_bytes));
}

/* Only the function that allocated most is worth a note. */
void heap_note_if_stripped(struct heap *heap, const struct mp_stack *stack)
{
	struct mp_frames frames;
	frame_vec room = {};

	if (!heap->has_noted_stripped && !stack_expand(stack, &room, &frames) && frames.nr &&
	    !frames.items->function && starts_with(frames.items->module ?: "", "/")) {
		heap->has_noted_stripped = true;
		mp_note("%s is stripped, so its functions are [unknown]; install its debug symbols, or build it with -g",
			frames.items->module);
	}
	vec_fini(&room);
}

u32 heap_table_flags(const struct heap *heap)
{
	return MP_TABLE_SENTENCES | (heap->full_stacks ? MP_TABLE_STACKS : MP_TABLE_BRIEF_STACKS);
}

void heap_add_omitted_rows(const struct heap *heap, size_t nr_shown, size_t nr_rows,
			   struct mp_report *text)
{
	if (nr_shown < nr_rows)
		mp_report_line(text, "  and %zu more; %s shows them", nr_rows - nr_shown,
			       nr_shown < heap->top ? "a larger -N" : "--top");
}

#define SITE_COLUMN(member, ...) MP_COLUMN(struct site_row, member, __VA_ARGS__)
#define ESTIMATED .estimated = MP_ESTIMATED_BY(struct site_row, estimated)

static int add_rows(const struct site_ranking *ranking, const char *noun, struct mp_report *text)
{
	const struct mp_column site_columns[] = {
		SITE_COLUMN(bytes, .unit = MP_UNIT_COUNT, .noun = "byte", ESTIMATED),
		SITE_COLUMN(count, .unit = MP_UNIT_COUNT, .before = "in ", .noun = noun, ESTIMATED),
		SITE_COLUMN(share, .unit = MP_UNIT_PERCENT, .decimals = 1, .before = "(",
			    .after = ")"),
		SITE_COLUMN(verdict, .missing = ""),
	};
	const struct mp_column failure_columns[ARRAY_SIZE(site_columns)] = {
		SITE_COLUMN(count, .unit = MP_UNIT_COUNT, .noun = noun, .after = ","),
		SITE_COLUMN(size_intro),
		/* An overflowing calloc() asks for SIZE_MAX, which must not show as n/a. */
		{ MP_FIELD(struct site_row, bytes, MP_UNSIGNED, 0, NULL), .unit = MP_UNIT_COUNT,
		  .noun = "byte" },
		SITE_COLUMN(verdict, .missing = ""),
	};
	const struct mp_column resident_columns[] = {
		SITE_COLUMN(resident_bytes, .unit = MP_UNIT_COUNT, .after = " bytes resident",
			    .missing = "n/a resident"),
		SITE_COLUMN(share, .unit = MP_UNIT_PERCENT, .decimals = 1, .before = "(",
			    .after = ");", .missing = "(not measured);"),
		site_columns[0],
		site_columns[1],
	};
	const struct mp_column go_columns[] = {
		site_columns[0],
		site_columns[1],
		site_columns[2],
		SITE_COLUMN(inuse_bytes, .unit = MP_UNIT_COUNT, .before = "and ",
			    .after = " bytes as of the last collection", .missing = "", ESTIMATED),
	};
	struct mp_table table = { ranking->report == REPORT_FAILURES ? failure_columns :
								       site_columns,
				  ARRAY_SIZE(site_columns),
				  heap_table_flags(ranking->process->heap), .indent = 2 };
	struct heap *heap = ranking->process->heap;
	size_t nr_shown = 0;
	int result = 0;

	if (ranking->nr_footprints) {
		table.columns = ranking->pool == HEAP_GO ? go_columns : resident_columns;
		table.nr_columns = ARRAY_SIZE(go_columns);
	}
	mp_report_table(text, &table);
	for (size_t i = 0; result >= 0 && i < ranking->sites.nr; i++) {
		struct mp_report *shown_in =
			nr_shown < heap->top && !ranking->sites.items[i].leaks.runtime_pool ? text :
											      NULL;
		struct site_row row;
		struct mp_record record = record_of(ranking, &ranking->sites.items[i], &row);

		result = heap_add_row(heap->node, shown_in, &record);
		if (shown_in && result == MP_ROW_TAKEN && !nr_shown++)
			heap_note_if_stripped(heap, record.stack);
	}
	mp_report_table(text, &(struct mp_table){});
	heap_add_omitted_rows(heap, nr_shown, ranking->nr_kept, text);
	return MIN(result, 0);
}

static int report_ranking(struct site_ranking ranking, struct mp_report *text)
{
	const char *block = ranking.report == REPORT_FAILURES ? "allocation" : "block";
	const char *noun = ranking.pool == HEAP_BLOCKS ? block :
			   ranking.pool == HEAP_GO     ? "object" :
							 "mapping";
	int err = rank_sites(&ranking);

	if (!err && (ranking.nr_kept || (ranking.pool != HEAP_MAPPINGS &&
					 ranking.process->heap->wants[ranking.report])))
		add_title(&ranking, noun, text);
	if (!err && shows_resident(&ranking))
		add_resident_total(&ranking, text);
	err = err ?: add_rows(&ranking, noun, text);
	if (!err && ranking.report == REPORT_LEAKS &&
	    ranking.is_managed == (ranking.pool == HEAP_GO))
		err = heap_report_left_out(ranking.process, ranking.pool, noun, text);
	vec_fini(&ranking.sites);
	return err;
}

int heap_report_sites(const struct heap_process *process, enum heap_report report,
		      enum heap_pool pool, struct mp_report *text)
{
	int err = 0;

	if (pool == HEAP_GO && (report == REPORT_CHURN || report == REPORT_FAILURES)) {
		if (process->footprint.go_ns && process->heap->wants[report])
			mp_report_line(
				text,
				"Go's profile has no %s, so that report is n/a for the Go heap.",
				report == REPORT_CHURN ? "lifetimes" : "failed allocations");
		return 0;
	}
	if (pool != HEAP_MAPPINGS && !heap_pool_is_seen(process, pool))
		return 0;
	if (pool != HEAP_BLOCKS)
		err = report_ranking((struct site_ranking){ process, report, pool, true }, text);
	return err || pool == HEAP_GO ?
		       err :
		       report_ranking((struct site_ranking){ process, report, pool, false }, text);
}
