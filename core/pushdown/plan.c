// SPDX-License-Identifier: GPL-2.0-only
/* Decides which sources become taps, and builds their programs. */
#include <fnmatch.h>

#include "core/lib/perf/kernel_types.h"
#include "core/pushdown/tap.h"
#include "core/pushdown/user_strings.h"
#include "events/tracepoints/tracepoint.h"

enum {
	/*
	 * Each tap has its own tables, and every system call on the machine runs each tap's test.
	 */
	MAX_TAPS = 16,
	MAX_TABLE_BYTES = 64 << 20,
};

static struct tap *find_tap(const struct pushdown *pushdown, const struct source *source)
{
	vec_for_each(tap, &pushdown->taps) {
		if ((*tap)->source == source)
			return *tap;
	}
	return NULL;
}

static struct tap *add_tap(struct pushdown *pushdown, struct source *source)
{
	struct tap *tap = calloc(1, sizeof(*tap));

	if (!tap || vec_push(&pushdown->taps, tap)) {
		free(tap);
		return NULL;
	}
	tap->pushdown = pushdown;
	tap->source = source;
	return tap;
}

/* NULL for the records of a profiler or a peer, and for an input that has an offer already. */
static struct source *find_source(const struct pushdown *pushdown, const struct mp_node *node,
				  const struct mp_event *event)
{
	vec_for_each(source, &pushdown->sources->list) {
		if ((*source)->node == node && (*source)->event == event)
			return (*source)->only_counts || find_tap(pushdown, *source) ? NULL :
										       *source;
	}
	return NULL;
}

int pushdown_offer_groups(struct pushdown *pushdown, struct mp_node *node,
			  const struct mp_event *event, const struct mp_grouping *grouping)
{
	struct source *source = find_source(pushdown, node, event);
	struct tap *tap = source ? add_tap(pushdown, source) : NULL;

	if (!tap)
		return source ? -ENOMEM : 0;
	tap->offer = &groups_job;
	tap->why_no_job = grouping->obstacle;
	return groups_new(tap, grouping);
}

int pushdown_offer_pairs(struct pushdown *pushdown, struct mp_node *node,
			 const struct mp_pairing *offer)
{
	struct pairing *pairing = pairing_new(offer);
	const char *why = offer->obstacle;

	if (!pairing || vec_push(&pushdown->pairings, pairing)) {
		pairing_free(pairing);
		return -ENOMEM;
	}
	for (size_t i = 0; i < offer->nr_inputs; i++) {
		if (!find_source(pushdown, node, offer->inputs[i].event))
			why = "the records of another step do not come from the kernel";
	}
	for (size_t i = 0; i < offer->nr_inputs; i++) {
		struct source *source = find_source(pushdown, node, offer->inputs[i].event);
		struct tap *tap = source ? add_tap(pushdown, source) : NULL;

		if (source && !tap)
			return -ENOMEM;
		if (!tap)
			continue;
		tap->offer = &pairs_job;
		tap->why_no_job = why;
		tap->pairing = pairing;
		tap->paired = offer->inputs[i];
	}
	return 0;
}

int pushdown_note_expression(struct pushdown *pushdown, const struct mp_event *event,
			     const struct mp_expr *expr)
{
	return event->tracepoint && expr_has_pointers(expr) ?
		       vec_push(&pushdown->read_raw, event->tracepoint) :
		       0;
}

static const char *kernel_obstacle(void)
{
	int fd = 0, err = map_open(&fd, BPF_MAP_TYPE_ARRAY, sizeof(u32), sizeof(u64), 1);

	close_bpf_fd(&fd);
	if (err)
		return err == -EPERM ? "BPF needs root, or CAP_BPF and CAP_PERFMON" :
				       "the kernel refused a BPF map";
	return kernel_type_id("task_struct", BTF_KIND_STRUCT) ? NULL : "the kernel has no BTF";
}

/*
 * Once a tracepoint has a program, the kernel drops, for all tools, each event that interrupts a
 * BPF program or happens within bpf(2). These fire only in a thread's own work, outside of both.
 */
static bool is_never_dropped(const struct mp_tracepoint *tracepoint)
{
	static const char *const patterns[] = {
		"syscalls:*",
		"raw_syscalls:*",
		"task:*",
		"mmap:*",
		"exceptions:page_fault_user",
		"sched:sched_switch",
		"sched:sched_process_@(fork|exec|exit|wait)",
		"signal:signal_deliver",
		"filemap:mm_filemap_@(add_to_page_cache|fault|get_pages|map_pages)",
	};

	array_for_each(pattern, patterns) {
		if (!fnmatch(*pattern, tracepoint->event.name, FNM_EXTMATCH))
			return true;
	}
	return false;
}

/* Returns why BPF cannot replace the source's samples, or NULL. It makes only the cheap checks. */
static const char *source_obstacle(struct tap *tap)
{
	const struct mp_target *target = tap->pushdown->stream->target;
	const struct source *source = tap->source;
	const struct mp_tracepoint *tracepoint = source->event->tracepoint;
	const char *why = tap->terms.obstacle ?: fields_of_source(&tap->fields, source);

	if (why)
		return why;
	if (source->attr.freq || source->attr.sample_period != 1)
		return "the event is sampled";
	if (source->bpf_fd >= 0 || *source->observers || source->kernel_filter.is_required ||
	    source->leader || !source->cpus.nr)
		return "the event has another BPF program, or is in a group";
	if (!tracepoint)
		return NULL;
	if (source->hears_others || source->is_machine_wide || source->attr.exclude_kernel ||
	    (tracepoint->reported_twice && mp_target_is_tasks(target)))
		return "the event also concerns threads other than the running one";
	if (!tap->terms.may_drop_events && !is_never_dropped(tracepoint))
		return "with BPF on this tracepoint, the kernel may drop events for all tools; --force-pushdown accepts that";
	if (user_strings_are_read(tap->pushdown->strings, tracepoint))
		return "str() needs the kernel's own samples";
	vec_for_each(raw, &tap->pushdown->read_raw) {
		if (*raw == tracepoint)
			return "an expression reads the record through a pointer, and BPF does not get all of it";
	}
	return follower_obstacle(target);
}

static const char *try_code(struct tap *tap)
{
	guarded(code_fini) struct mp_bpf_code code = {};
	const char *why = kernel_obstacle();

	/* A raw tracepoint is never skipped, but runs for every system call of the machine. */
	if (!why && tap->fields.kind == HOOK_TRACEPOINT && !hook_counts_missed_records())
		why = tap->fields.is_syscall ?
			      fields_use_raw_syscall(&tap->fields) :
			      "before Linux 6.7, the kernel does not say when it skips BPF on this event";
	return why ?: tap_put(tap, &code);
}

static const char *job_obstacle(struct tap *tap)
{
	const char *why = source_obstacle(tap);

	if (!why && tap->source->exec)
		return "exec= must see every record";
	if (!why && tap->pushdown->stream->target->comm[0])
		return "--comm chooses the processes in user space";
	return why;
}

static bool is_fully_planned(const struct kernel_filter *filter)
{
	return expr_plan_is_all_in_kernel(&filter->plans[0]) &&
	       expr_plan_is_all_in_kernel(&filter->plans[1]);
}

/* Whether BPF runs all the terms that ftrace would, and more. */
static bool filters_more(const struct tap *tap)
{
	bool has_more = false;

	for (int i = 0; i < 2; i++) {
		const struct expr_plan *ftrace = &tap->source->kernel_filter.plans[i];

		for (size_t at = 0; at < ftrace->terms.nr; at++) {
			bool in_bpf = at < tap->plans[i].terms.nr &&
				      !tap->plans[i].terms.items[at].why_user;

			if (!in_bpf && !ftrace->terms.items[at].why_user)
				return false;
			has_more |= in_bpf && ftrace->terms.items[at].why_user;
		}
	}
	return has_more;
}

static bool is_worth_filtering(struct tap *tap)
{
	return tap->source->event->tracepoint && !is_fully_planned(&tap->source->kernel_filter) &&
	       !source_obstacle(tap) && !tap->fields.is_incomplete && !try_code(tap) &&
	       filters_more(tap);
}

static void choose_jobs(struct pushdown *pushdown)
{
	size_t nr_offers = 0;

	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		tap->why_no_job = tap->offer ? tap->why_no_job ?: job_obstacle(tap) : NULL;
		nr_offers += tap->offer && !tap->why_no_job;
	}
	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		tap->job = tap->why_no_job ? NULL : tap->offer;
		if (tap->job)
			tap->why_no_job = nr_offers > MAX_TAPS ? "there are more than 16 events" :
								 try_code(tap);
	}
	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		for (size_t i = 0; tap->pairing && i < pushdown->taps.nr; i++) {
			const struct tap *other = pushdown->taps.items[i];

			if (other->pairing == tap->pairing && other->why_no_job)
				tap->why_no_job = tap->why_no_job ?: other->why_no_job;
		}
		if (tap->why_no_job)
			tap->job = NULL;
	}
}

/* All taps on one tracepoint share a program. */
static struct hook *hook_for(struct pushdown *pushdown, const struct tap *tap)
{
	enum hook_kind kind = tap->fields.kind;
	u64 id = kind == HOOK_TRACEPOINT ? tap->source->attr.config : 0;
	struct hook *hook;

	vec_for_each(known, &pushdown->hooks) {
		if ((*known)->kind == kind && (*known)->tracepoint_id == id && kind != HOOK_FAULT)
			return *known;
	}
	hook = hooks_add(&pushdown->hooks, kind);
	if (hook) {
		hook->tracepoint_id = id;
		hook->is_syscall = tap->fields.is_syscall;
	}
	return hook;
}

/*
 * Each tap's code is built separately, as it was in try_code(), because the length of the code so
 * far decides which terms can be translated.
 */
static int append_tap(struct tap *tap)
{
	guarded(code_fini) struct mp_bpf_code code = {};

	if (tap_put(tap, &code))
		return -EINVAL;
	code_append(&tap->hook->code, &code);
	return 0;
}

static int build(struct pushdown *pushdown, size_t nr_chosen)
{
	bool needs_follower = false;
	int err = 0;

	vec_for_each(tap, &pushdown->taps)
		needs_follower |= (*tap)->hook && (*tap)->fields.kind != HOOK_FAULT;
	if (needs_follower)
		err = follower_open(&pushdown->follower, pushdown->stream->target,
				    &pushdown->hooks);
	/* perf too gives an event first to the source that was opened last. */
	for (size_t i = pushdown->taps.nr; !err && i--;) {
		struct tap *tap = pushdown->taps.items[i];

		if (tap->hook)
			err = tap_open(tap, MAX_TABLE_BYTES / nr_chosen) ?: append_tap(tap);
	}
	/*
	 * The follower's hooks are attached first, so that a task is marked before a tap on the
	 * same event runs.
	 */
	for (size_t i = pushdown->hooks.nr; !err && i--;)
		err = hook_attach(pushdown->hooks.items[i]);
	return err;
}

static void withdraw(struct pushdown *pushdown, const char *why)
{
	hooks_fini(&pushdown->hooks);
	follower_close(&pushdown->follower);
	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		tap_close(tap);
		if (take(tap->job))
			tap->why_no_job = why;
	}
}

static int choose_taps(struct pushdown *pushdown, size_t *nr_chosen)
{
	size_t nr_filtered = 0;

	choose_jobs(pushdown);
	vec_for_each(tap, &pushdown->taps)
		nr_filtered += (*tap)->job || !is_fully_planned(&(*tap)->source->kernel_filter);
	vec_for_each(at, &pushdown->taps) {
		struct tap *tap = *at;

		if (!tap->job && (nr_filtered > MAX_TAPS || !is_worth_filtering(tap)))
			continue;
		tap->hook = hook_for(pushdown, tap);
		if (!tap->hook)
			return -ENOMEM;
		++*nr_chosen;
	}
	return 0;
}

int pushdown_plan(struct pushdown *pushdown, struct tap_terms (*terms_of)(const struct source *))
{
	size_t nr_chosen = 0;
	int err;

	vec_for_each(source, &pushdown->sources->list) {
		if (!is_fully_planned(&(*source)->kernel_filter) && !find_tap(pushdown, *source) &&
		    !add_tap(pushdown, *source))
			return -ENOMEM;
	}
	vec_for_each(tap, &pushdown->taps)
		(*tap)->terms = terms_of((*tap)->source);
	err = choose_taps(pushdown, &nr_chosen);
	if (!err && nr_chosen && build(pushdown, nr_chosen))
		withdraw(pushdown, "the kernel refused the BPF program");
	vec_for_each(tap, &pushdown->taps)
		err = err ?: (*tap)->hook ? tap_commit(*tap) : 0;
	return err;
}

void pushdown_explain(const struct pushdown *pushdown, const struct source *source, struct buf *out)
{
	const struct tap *tap = find_tap(pushdown, source);

	if (tap && tap->job)
		buf_printf(out, "  %-12s%s\n", "kernel", tap->job->name);
	else if (tap && tap->offer)
		buf_printf(out, "  %-12s%s    (%s)\n", "user space", tap->offer->name,
			   tap->why_no_job);
	if (tap && source->is_replaced)
		buf_printf(out, "  %-12sthe kernel accepts the program%s\n", "as BPF",
			   fields_are_raw(&tap->fields) ? ", which every system call runs" : "");
}

void pushdown_fini(struct pushdown *pushdown)
{
	withdraw(pushdown, NULL);
	user_strings_free(take(pushdown->strings));
	vec_for_each(tap, &pushdown->taps) {
		groups_free((*tap)->groups);
		free(*tap);
	}
	vec_for_each(pairing, &pushdown->pairings)
		pairing_free(*pairing);
	vec_fini(&pushdown->taps);
	vec_fini(&pushdown->pairings);
	vec_fini(&pushdown->read_raw);
}
