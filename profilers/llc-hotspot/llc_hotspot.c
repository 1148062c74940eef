// SPDX-License-Identifier: GPL-2.0-only
/* llc-hotspot: which code waits for which data. */
#include <memprof/symbols.h>

#include "core/lib/base/format.h"
#include "profilers/llc-hotspot/llc_hotspot.h"

static int choose_view(struct mp_node *node)
{
	struct llc *llc = mp_state(node);
	enum view view = llc->sharing ? VIEW_CACHELINE : llc->annotate ? VIEW_LINE : llc->by;

	llc->rows.view = llc->layout ? VIEW_FIELD : view;
	llc->rows.keeps_branches = llc->lbr;
	llc->emits_samples =
		mp_is_nested(node) && !mp_option_given(node, "by top sharing annotate layout");
	llc->hits.objects.shows_addresses =
		llc->emits_samples || view == VIEW_CACHELINE || view == VIEW_PAGE;
	llc->hits.objects.field_names.keeps_layouts = llc->layout;
	if (llc->layout && mp_option_given(node, "by sharing annotate lbr"))
		return mp_usage_error(
			"--layout lists the members of structures; leave out --by, --sharing, --annotate and --lbr");
	if (llc->sharing && llc->annotate)
		return mp_usage_error("--sharing lists cache lines; leave out --annotate");
	if (view != llc->by && mp_option_given(node, "by"))
		return mp_usage_error("%s; leave out --by",
				      llc->sharing ? "--sharing lists cache lines" :
						     "--annotate shows source lines");
	return 0;
}

static int llc_setup(struct mp_node *node)
{
	struct llc *llc = mp_state(node);
	int err = choose_view(node);
	unsigned int kind;

	if (!mp_option_given(node, "method"))
		llc->method = METHOD_BEST;
	err = err ?: inputs_open(node);
	if (!err && llc->heap)
		err = allocations_follow(&llc->hits.objects.allocations, node);
	if (err)
		return err;
	llc->hits.method = llc->plan.method;
	llc->judges = llc->plan.method == METHOD_TIMER && !llc->sharing;
	llc->misses.rows = &llc->rows;
	if (!llc->judges && mp_option_given(node, "cache-size"))
		return mp_usage_error(
			"--cache-size applies only to the method timer, without --sharing; leave it out");
	kind = llc->emits_samples ? KIND_SAMPLE : llc->sharing ? KIND_SHARING : KIND_ROW;
	kind |= (llc->lbr ? WITH_BRANCHES : 0) | (llc->annotate ? WITH_SOURCE : 0);
	llc_event_init(&llc->output, kind, llc->plan.method);
	display_setup(llc);
	mp_set_graph_title(node, buf_string(&llc->title));
	mp_need_symbols(node);
	return mp_watch_tasks(node, MP_WATCH_DATA) ?:
		       mp_declare(node, llc->layout ? &llc_layout_event : &llc->output.event);
}

/* With the timer, each stack ends in a frame with the verdict that the samples so far suggest. */
static int add_to_graph(struct mp_node *node, const struct llc_hit *hit, enum verdict verdict)
{
	struct llc *llc = mp_state(node);
	struct mp_record record = { .comm = hit->sample->comm, .stack = hit->stack };
	const struct mp_frame frame = { .function = TEXTF("[%s]", verdict_phrase(verdict)) };
	struct mp_stack stack;

	if (llc->judges && hit->stack && hit->stack->nr) {
		struct stack_entry leaf = { .site = modules_named_site(mp_modules(node), &frame) };

		stack = *hit->stack;
		if (!leaf.site || vec_reserve(&llc->graph_entries, stack.nr + 1U))
			return -ENOMEM;
		llc->graph_entries.items[0] = leaf;
		memcpy(llc->graph_entries.items + 1, stack.entries, stack.nr++ * sizeof(leaf));
		stack.entries = llc->graph_entries.items;
		stack.nr_sound++;
		record.stack = &stack;
	}
	return mp_add_weight_to_graph(node, &record, hit->weight);
}

static int add_to_table(struct mp_node *node, const struct llc_hit *hit)
{
	struct llc *llc = mp_state(node);
	struct llc_row *row;
	int result = 0;

	if (!llc->sharing || hit_is_located(hit)) {
		llc->has_hitm |= hit->source.is_hitm;
		result = rows_add(&llc->rows, node, hit, &row);
		if (!result && hit->object.layout)
			layout_count(hit->object.layout, hit->object.layout_offset, hit->weight,
				     hit->certainty == CERTAINTY_EXACT ? hit->address : 0,
				     row->key);
		if (!result && llc->sharing)
			result = sharers_add(&row->sharers, hit);
		else if (!result && llc->judges)
			result = misses_add(&llc->misses, node, hit, row);
	}
	return result < 0 || !mp_has_graph(node) ? MIN(result, 0) : add_to_graph(node, hit, result);
}

/* The kernel counts a fault at the instruction that is about to be tried again. */
static bool names_its_instruction(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && method_of(attr) != METHOD_TIMER;
}

/* PEBS stores a data address for any event, but it is stale unless the event is an access. */
static bool has_stale_address(const struct perf_event_attr *attr)
{
	/* On AMD, precise cycles are IBS. */
	bool is_cycles =
		attr->type == PERF_TYPE_HARDWARE && (u32)attr->config == PERF_COUNT_HW_CPU_CYCLES;

	return attr->precise_ip && event_skids(attr) && !is_cycles;
}

static int llc_record(struct mp_node *node, const struct mp_record *record)
{
	struct llc *llc = mp_state(node);
	const struct perf_event_attr *attr = map_get(&llc->used_events, (uintptr_t)record->event);
	struct mp_record sample = *record;
	struct llc_hit hit;
	int found;

	if (!attr)
		return allocations_note(&llc->hits.objects.allocations, node, record);
	/* A recording of the timer may have the kernel's time too. */
	if (llc->plan.method == METHOD_TIMER && record->in_kernel)
		return 0;
	llc->nr_samples++;
	if (has_stale_address(attr))
		sample.addr = 0;
	found = hits_make(&llc->hits, node, &sample, names_its_instruction(attr), &hit);
	llc->nr_accesses += found > 0;
	if (found <= 0)
		return found;
	return llc->emits_samples ? report_sample(node, &hit) : add_to_table(node, &hit);
}

static int llc_interval(struct mp_node *node, u64 start_ns, u64 end_ns)
{
	struct llc *llc = mp_state(node);
	int err;

	/* Skip the short, empty interval between the target's exit and the end of the run. */
	if (llc->emits_samples || (!llc->hits.counts.samples && llc->nr_reports &&
				   end_ns - start_ns < mp_interval_ns(node) / 2))
		return 0;
	if (llc->judges) {
		misses_settle(&llc->misses);
		rows_conclude(&llc->rows, llc->hits.counts.samples);
	}
	err = (llc->layout ? report_layouts : report_rows)(node, start_ns, end_ns);
	llc->nr_reports++;
	rows_clear(&llc->rows);
	llc->hits.counts = (struct sample_counts){};
	return err;
}

static int llc_finish(struct mp_node *node)
{
	struct llc *llc = mp_state(node);

	if (!llc->nr_samples && mp_is_replay(node) && !mp_is_nested(node))
		return mp_error(
			ENODATA,
			"the recording has no usable samples of %s; choose another of its events with -e, or record a busy target with 'llc-hotspot --record FILE'",
			buf_string(&llc->plan.names));
	if (!llc->nr_samples && llc->plan.method != METHOD_TIMER && !mp_is_replay(node))
		mp_note("%s gave no samples; if the target was busy, this counter does not work here, as in some VMs: try --method timer",
			buf_string(&llc->plan.names));
	else if (llc->nr_samples && !llc->nr_accesses && llc->plan.method == METHOD_PRECISE)
		mp_note("no sample of %s was a memory access beyond the L2 cache; if the target has such accesses, try --method counter",
			buf_string(&llc->plan.names));
	return 0;
}

static void llc_destroy(struct mp_node *node)
{
	struct llc *llc = mp_state(node);

	rows_clear(&llc->rows);
	misses_fini(&llc->misses);
	vec_fini(&llc->graph_entries);
	hits_fini(&llc->hits);
	plan_fini(&llc->plan);
	map_fini(&llc->used_events, NULL);
	buf_fini(&llc->title);
}

#define AT(member) offsetof(struct llc, member)

static const struct mp_option llc_options[] = {
	{ "by", 0, MP_OPTION_CHOICE, AT(by), "VIEW",
	  "Group the samples by function, line, module, thread, level, object, field, cacheline or page",
	  .choices = "function line module thread level object field cacheline page",
	  .default_value = "function" },
	{ "top", 0, MP_OPTION_UINT, AT(top), "ROWS",
	  "Show at most this many rows (default: 20 as text, and all as JSON or CSV)", 1,
	  MAX_ROWS },
	{ "annotate", 0, MP_OPTION_FLAG, AT(annotate), NULL,
	  "Show the source code around the hottest lines" },
	{ "sharing", 0, MP_OPTION_FLAG, AT(sharing), NULL,
	  "List the cache lines that threads contend for, as false or true sharing" },
	{ "layout", 0, MP_OPTION_FLAG, AT(layout), NULL,
	  "Show the fields of the hottest structures, with their shares, cache lines and padding" },
	{ "heap", 0, MP_OPTION_FLAG, AT(heap), NULL,
	  "Name heap data by the line that allocated it during the run" },
	{ "lbr", 0, MP_OPTION_FLAG, AT(lbr), NULL,
	  "Show the branches that led to each access. The CPU must be able to record branches" },
	{ "method", 0, MP_OPTION_CHOICE, AT(method), "METHOD",
	  "Sample with the method precise, counter or timer (default: the first that this machine supports)",
	  .choices = "precise counter timer" },
	{ "cache-size", 0, MP_OPTION_SIZE, AT(misses.cache_size), "BYTES",
	  "With the method timer, assume a last-level cache of this size, such as 8M (default: the size on this machine)",
	  4096, UINT64_C(1) << 40 },
	{ "event", 'e', MP_OPTION_STRING, AT(event), "EVENT",
	  "Sample this event, such as dTLB-load-misses, in place of cache misses",
	  .completion = MP_COMPLETE_EVENT },
	{ "freq", 'F', MP_OPTION_UINT, AT(frequency), "HZ",
	  "Take this many samples a second in each running thread (default: 999, or 3989 with the method precise)",
	  1, 100000 },
	{},
};

static const struct mp_help llc_hotspot_help = {
	.topic = MP_TOPIC_ACCESS,
	.examples = "  memprof llc-hotspot -p PID\n"
		    "  memprof llc-hotspot --by object -- PROGRAM\n"
		    "  memprof llc-hotspot --annotate -- PROGRAM\n"
		    "  memprof llc-hotspot --layout -- PROGRAM\n"
		    "  memprof llc-hotspot --sharing -- PROGRAM\n"
		    "  memprof llc-hotspot --input perf.data\n"
		    "  memprof trace -e llc -p PID\n",
	.events = (const struct mp_event *const[]){ &llc_all_fields, &llc_layout_event, NULL },
	.replaces = "ldlat-loads ldlat-stores c2c mem",
};

static const struct mp_profiler llc_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_OWN_TEXT,
	.name = "llc-hotspot",
	.alias = "llc",
	.summary = "Find the lines, objects and fields that miss the cache",
	.usage = "[options] [-- PROGRAM ARGS]",
	.help = "llc-hotspot uses the first of three methods that the machine supports. 'precise' samples loads\n"
		"with their latency. 'counter' samples cache misses. 'timer' needs no hardware counters, so it\n"
		"works in VMs: it samples the time at memory accesses, and estimates which of them miss.\n"
		"The result is a table. As an event source of another profiler, llc-hotspot emits each sample,\n"
		"unless --by, --top, --sharing, --annotate or --layout asks for a table.\n",
	.options = llc_options,
	.state_size = sizeof(struct llc),
	.setup = llc_setup,
	.start = inputs_find_cache_size,
	.record = llc_record,
	.interval = llc_interval,
	.finish = llc_finish,
	.destroy = llc_destroy,
	.more_help = &llc_hotspot_help,
};
MP_REGISTER(llc_profiler);
