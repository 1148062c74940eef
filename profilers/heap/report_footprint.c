// SPDX-License-Identifier: GPL-2.0-only
/* The lines that say what a report covers, so that the user notices memory that it misses. */
#include "profilers/heap/heap.h"

/* Stacks, static data and the C library make any process grow by about this much. */
#define MIN_SHOWN_GROWTH (2 << 20)

const char *heap_managed_name(const struct heap_process *process)
{
	static const char *const names[NR_HEAP_RUNTIMES] = { "managed heap", "Java heap",
							     "JavaScript heap", "Go heap" };

	return names[process->footprint.go_ns ? RUNTIME_GO : process->footprint.usage.runtime];
}

bool heap_pool_is_seen(const struct heap_process *process, enum heap_pool pool)
{
	u64 flags = process->footprint.go.flags;

	if (pool == HEAP_GO)
		return process->footprint.go_ns &&
		       !(flags & (GO_IS_UNREAD | GO_IS_OFF | GO_IS_UNKNOWN));
	/* Only the recorder sees mappings. */
	return pool == HEAP_BLOCKS ? !(flags & GO_LACKS_RECORDER) :
				     process->pools[pool].allocated.count;
}

static u64 known(u64 bytes)
{
	return bytes == MP_MISSING ? 0 : bytes;
}

static u64 listed_bytes(const struct heap_usage *usage)
{
	return known(usage->in_blocks) + known(usage->in_mappings) + known(usage->in_managed);
}

/* New blocks have then replaced older ones, and may hide any amount of growth from elsewhere. */
static bool lists_more_than_growth(const struct heap_process *process,
				   const struct heap_usage *usage)
{
	return !process->sample_bytes && usage->runtime != RUNTIME_GO &&
	       listed_bytes(usage) > usage->growth + usage->growth / 8 + MIN_SHOWN_GROWTH;
}

u64 heap_explained_bytes(const struct heap_process *process)
{
	struct heap_usage usage = footprint_usage(&process->footprint);

	if (usage.growth == MP_MISSING || lists_more_than_growth(process, &usage))
		return MP_MISSING;
	return MIN(usage.growth, listed_bytes(&usage));
}

static void put_part(struct buf *parts, u64 bytes, bool is_estimate, const char *intro,
		     const char *name)
{
	if (known(bytes))
		buf_printf(parts, "%s%s%s in %s%s", parts->size ? ", " : ": ",
			   is_estimate ? "~" : "", MP_FORMAT(MP_UNIT_BYTES, bytes), intro, name);
}

static void add_growth(const struct heap_process *process, struct mp_report *text)
{
	struct heap_usage usage = footprint_usage(&process->footprint);
	bool has_go_estimate = usage.runtime == RUNTIME_GO && usage.managed == MP_MISSING;
	const struct pool_totals *heap = &process->pools[HEAP_BLOCKS];
	u64 explained = heap_explained_bytes(process);
	auto_buf struct buf parts = {};

	if (known(usage.growth) < MIN_SHOWN_GROWTH)
		return;
	put_part(&parts, usage.in_blocks, process->sample_bytes, "", "live blocks");
	put_part(&parts, usage.in_mappings, false, "", "mappings");
	put_part(&parts, usage.in_managed, has_go_estimate, "the ", heap_managed_name(process));
	if (known(usage.kept) >= MIN_SHOWN_GROWTH / 2)
		buf_printf(&parts, ". The allocator keeps %s%s more",
			   process->sample_bytes ? "~" : "", MP_FORMAT(MP_UNIT_BYTES, usage.kept));
	if (known(usage.kept) > usage.growth / 2 && heap->peak.bytes > usage.growth / 2 &&
	    heap->peak_ns < process->footprint.usage_ns)
		buf_printf(&parts, ", which the program has freed since its heap peaked at %s%s",
			   process->sample_bytes ? "~" : "",
			   MP_FORMAT(MP_UNIT_BYTES, heap->peak.bytes));
	if (explained == MP_MISSING) {
		mp_report_line(
			text,
			"Anonymous RSS had grown by %s at %.3f s. This report lists more than that%s. Some of it has replaced older memory, so the share of the growth that it explains is n/a.",
			MP_FORMAT(MP_UNIT_BYTES, usage.growth),
			heap_seconds(process, process->footprint.usage_ns), buf_string(&parts));
		return;
	}
	mp_report_line(
		text,
		"Anonymous RSS had grown by %s at %.3f s. This report explains %s%s%.0f%% of that%s.",
		MP_FORMAT(MP_UNIT_BYTES, usage.growth),
		heap_seconds(process, process->footprint.usage_ns),
		explained && process->has_older_blocks ? "at most " : "",
		process->sample_bytes || has_go_estimate ? "~" : "",
		floor(100.0 * (double)explained / (double)usage.growth), buf_string(&parts));
}

const char *heap_why_go_is_unseen(const struct heap_process *process)
{
	u64 flags = process->footprint.go.flags;

	if (flags & GO_IS_OFF)
		return "it has turned its heap profile off; do not set runtime.MemProfileRate, or memprofilerate in GODEBUG, to 0";
	if (flags & GO_IS_UNKNOWN)
		return "memprof cannot find or read its heap profile; build it with Go 1.18 to 1.26, or use runtime/pprof";
	return flags & GO_IS_UNREAD ?
		       "it ended before memprof could read its heap profile; use runtime/pprof" :
		       NULL;
}

static void add_go_coverage(const struct heap_process *process, struct mp_report *text)
{
	const struct heap_go_profile *go = &process->footprint.go;

	if (heap_why_go_is_unseen(process))
		mp_report_line(text, "Its Go heap is n/a: %s.", heap_why_go_is_unseen(process));
	else
		mp_report_line(
			text,
			"Go's figures are estimates, from its own profile at %.3f s, with one sample in every %s allocated. They include garbage that is not yet collected.",
			heap_seconds(process, process->footprint.go_ns),
			MP_FORMAT(MP_UNIT_BYTES, go->sample_bytes));
	if (heap_pool_is_seen(process, HEAP_GO) && go->flags & GO_LACKS_PAST)
		mp_report_line(
			text,
			"That profile was off until memprof turned it on, so older objects are missing. To include them, import net/http/pprof in the program.");
	else if (heap_pool_is_seen(process, HEAP_GO) && go->flags & GO_HAS_PAST)
		mp_report_line(text, "That profile goes back to the start of the program.");
	if (go->flags & GO_LACKS_RECORDER && go->flags & GO_HAS_C_CODE)
		mp_report_line(text, "What its C code allocates is n/a.");
}

void heap_add_coverage(const struct heap_process *process, struct mp_report *text)
{
	if (process->footprint.go_ns)
		add_go_coverage(process, text);
	add_growth(process, text);
}

void heap_add_managed_part(const struct heap_process *process, struct mp_report *text)
{
	const struct resident_sample *rss = &process->resident.largest;

	if (rss->managed_bytes != MP_MISSING)
		mp_report_line(
			text,
			"  The %s is %s of the resident set. The other %s are native memory and files.",
			heap_managed_name(process), MP_FORMAT(MP_UNIT_BYTES, rss->managed_bytes),
			MP_FORMAT(MP_UNIT_BYTES, rss->total - MIN(rss->total, rss->managed_bytes)));
}
