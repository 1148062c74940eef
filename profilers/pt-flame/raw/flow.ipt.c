// SPDX-License-Identifier: GPL-2.0-only
#include "profilers/pt-flame/raw/flow.h"
#include "profilers/pt-flame/raw/resync.h"

enum {
	/* With the wrong file, the code may go round for ever without using up a packet. */
	MAX_BLOCKS_PER_PACKET = 1 << 14,
	TSC_PACKET_BITS = 56,
	/* In TSC ticks. An estimate from cycles is not this far ahead of the true time. */
	MAX_TIME_LEAD = 1 << 22,
};

struct flow {
	const struct flow_setup *setup;
	struct flow_packets *packets;
	struct pt_block_decoder *decoder;
	struct insn_cache *insns;
	branch_vec *branches;

	struct mp_thread_id thread;
	const char *comm;
	bool is_wanted, is_running;
	u64 tsc, time_ns; /* the time is worked out only when a branch is kept */
	u64 converted_tsc, first_tsc;
	u64 tnt_tsc;	  /* of a TNT packet that is not yet in use, or 0; see take_events() */
	u64 block_offset; /* the decoder's, before the latest block */
	u64 ip;		  /* of the latest instruction */
	u64 passed;	  /* the offset of the end of the latest PSB that the code has reached */

	/* A branch's target shows only in the next block or event. */
	enum {
		AWAITS_NOTHING,
		AWAITS_TARGET,
		AWAITS_START
	} awaits;
	struct cached_insn from;
	u64 from_tsc;
};

void flow_setup_init(struct flow_setup *setup, const struct mp_aux_trace *trace)
{
	const struct mp_aux_info *info = mp_aux_info(trace);
	struct pt_config *config = &setup->config;

	*setup = (struct flow_setup){ trace, .info = info, .own_pid = getpid() };
	pt_config_init(config);
	errata_configure(config, info->cpuid);
	config->cpuid_0x15_eax = info->crystal_ticks;
	config->cpuid_0x15_ebx = info->tsc_ticks;
	config->nom_freq = info->max_nonturbo_ratio;
	config->mtc_freq = info->mtc_period & 0xf;
	config->flags.variant.block.end_on_call = 1;
	config->flags.variant.block.end_on_jump = 1;
	/* Without them, a branch just before an event would have that event's time. */
	config->flags.variant.block.enable_tick_events = 1;
}

/* An estimate from cycles may run ahead of the next packet's time; the time then stands still. */
static __always_inline u64 time_at(struct flow *flow, u64 tsc)
{
	const struct mp_aux_info *info = flow->setup->info;
	const int missing_bits = 64 - TSC_PACKET_BITS;
	u64 reference = flow->packets->segment->reference_tsc ?: tsc, whole;

	if (tsc <= flow->converted_tsc && flow->converted_tsc - tsc < UINT64_C(1) << 55)
		return flow->time_ns;
	flow->converted_tsc = tsc;
	whole = reference + ((s64)((tsc - reference) << missing_bits) >> missing_bits);
	flow->time_ns = info->time_zero +
			(u64)((unsigned __int128)whole * info->time_mult >> info->time_shift);
	return flow->time_ns;
}

static __always_inline void emit(struct flow *flow, u64 tsc, struct branch branch)
{
	branch.time_ns = time_at(flow, tsc);
	branch.pid = flow->thread.pid;
	branch.tid = flow->thread.tid;
	branch.cpu = flow->packets->segment->cpu;
	if (likely(flow->is_wanted) && unlikely(vec_push(flow->branches, branch)))
		flow->insns->failed = true;
}

static void emit_start(struct flow *flow, u64 tsc, u64 ip)
{
	const struct cached_insn *to = insn_cache_get(flow->insns, ip);

	emit(flow, tsc,
	     (struct branch){
		     .to = to->function, .to_ip = ip, .flags = BRANCH_STARTS | to->flags });
	flow->is_running = true;
	flow->ip = ip;
}

static void emit_stop(struct flow *flow, u64 ip, enum branch_kind kind)
{
	emit(flow, flow->tsc,
	     (struct branch){ .from = insn_cache_get(flow->insns, ip)->function,
			      .from_ip = ip,
			      .kind = kind,
			      .flags = BRANCH_STOPS });
	flow->is_running = false;
	flow->awaits = AWAITS_NOTHING;
}

static void emit_gap(struct flow *flow, enum branch_kind kind)
{
	emit(flow, flow->tsc, (struct branch){ .kind = kind });
	flow->is_running = false;
	flow->awaits = AWAITS_NOTHING;
}

static bool is_wanted(const struct flow *flow, u64 time_ns)
{
	const struct mp_target *target = flow->setup->target;
	struct mp_record sample = { .cpu = flow->packets->segment->cpu,
				    .pid = flow->thread.pid,
				    .tid = flow->thread.tid };
	const char *name;

	if (!target)
		return true;
	if (!target->is_recorded && sample.pid == flow->setup->own_pid)
		return false;
	name = mp_aux_thread_name(flow->setup->trace, sample.pid, time_ns) ?: "";
	if (!mp_target_has_name(target, name))
		return false;
	return !target->is_recorded ||
	       (mp_target_has_sample(target, &sample) &&
		(!mp_target_is_tasks(target) || mp_target_names_process(target, sample.pid)));
}

static struct mp_thread_id running_thread(struct flow *flow)
{
	return mp_aux_running_thread(flow->setup->trace, flow->packets->segment,
				     time_at(flow, flow->tsc));
}

/* Wherever the kernel may have changed the thread, its name or its code. */
static void enter_thread(struct flow *flow, struct mp_thread_id thread)
{
	const struct mp_aux_trace *trace = flow->setup->trace;
	u64 time_ns = time_at(flow, flow->tsc);
	const char *comm = mp_aux_thread_name(trace, thread.tid, time_ns);
	bool is_renamed = comm && (comm != flow->comm || thread.tid != flow->thread.tid);

	flow->thread = thread;
	flow->comm = comm;
	flow->is_wanted = is_wanted(flow, time_ns);
	pt_blk_set_image(
		flow->decoder,
		insn_cache_enter(flow->insns, mp_aux_address_space(trace, thread.pid, time_ns)));
	if (is_renamed)
		emit(flow, flow->tsc, (struct branch){ .comm = comm, .kind = BRANCH_RENAME });
}

/* A trace of the kernel runs on through a context switch. */
static noinline void switch_threads(struct flow *flow, u64 ip)
{
	struct mp_thread_id next = running_thread(flow);

	if (next.tid == flow->thread.tid)
		return;
	emit_stop(flow, ip, BRANCH_JUMP);
	enter_thread(flow, next);
	emit_start(flow, flow->tsc, ip);
}

/* Execution has reached @ip. */
static __always_inline void arrive(struct flow *flow, u64 ip)
{
	const struct cached_insn *from = &flow->from, *to;
	int awaits = flow->awaits;

	flow->awaits = AWAITS_NOTHING;
	if (unlikely(awaits != AWAITS_TARGET)) {
		if (awaits == AWAITS_START)
			emit_start(flow, flow->from_tsc, ip);
		return;
	}
	if (from->fall_through && ip == from->ip + from->fall_through)
		return;
	to = insn_cache_get(flow->insns, ip);
	if (from->kind == BRANCH_JUMP && to->function == from->function &&
	    !flow->setup->keeps_inner)
		return;
	emit(flow, flow->from_tsc,
	     (struct branch){ .from = from->function,
			      .to = to->function,
			      .from_ip = from->ip,
			      .to_ip = ip,
			      .kind = from->kind,
			      .flags = to->flags });
	flow->ip = ip;
	if (unlikely(to->switches_threads))
		switch_threads(flow, ip);
}

static void await_start(struct flow *flow)
{
	enter_thread(flow, running_thread(flow));
	flow->awaits = AWAITS_START;
	flow->from_tsc = flow->tsc;
}

static void take_interrupt(struct flow *flow, u64 from, u64 to)
{
	arrive(flow, from);
	flow->from = *insn_cache_get(flow->insns, from);
	flow->from.kind = BRANCH_INTERRUPT;
	flow->from.fall_through = 0;
	flow->from_tsc = flow->tsc;
	flow->awaits = AWAITS_TARGET;
	arrive(flow, to);
}

/*
 * Garbage may read as a long run of cycles, and the time would then stand still far in the future.
 * Once a PSB shows that, the branches that lie ahead of it get the last plausible time.
 */
static void retract_time(struct flow *flow)
{
	branch_vec *branches = flow->branches;
	size_t first = branches->nr;
	u64 time_ns;

	flow->first_tsc = flow->first_tsc ?: flow->tsc;
	if (flow->tsc < flow->first_tsc || flow->tsc + MAX_TIME_LEAD > flow->converted_tsc)
		return;
	flow->converted_tsc = 0;
	flow->from_tsc = MIN(flow->from_tsc, flow->tsc);
	time_ns = time_at(flow, flow->tsc);
	while (first && branches->items[first - 1].time_ns > time_ns)
		first--;
	for (size_t i = first; i < branches->nr; i++)
		branches->items[i].time_ns = first ? branches->items[first - 1].time_ns : time_ns;
}

static noinline void take_event(struct flow *flow, const struct pt_event *event)
{
	/* At each PSB, libipt 2.1 also repeats whether tracing is enabled. */
	if (event->status_update) {
		pt_blk_get_offset(flow->decoder, &flow->passed);
		retract_time(flow);
		return;
	}
	switch (event->type) {
	case ptev_enabled:
		await_start(flow);
		arrive(flow, event->variant.enabled.ip);
		break;
	case ptev_disabled:
		emit_stop(flow, flow->ip,
			  flow->awaits == AWAITS_TARGET ? flow->from.kind : BRANCH_JUMP);
		break;
	case ptev_async_disabled:
		arrive(flow, event->variant.async_disabled.at);
		emit_stop(flow, event->variant.async_disabled.at, BRANCH_INTERRUPT);
		break;
	case ptev_async_branch:
		take_interrupt(flow, event->variant.async_branch.from,
			       event->variant.async_branch.to);
		break;
	case ptev_overflow:
		/* Its time is that of the recovery, and the gap began at the last packet before. */
		emit_gap(flow, BRANCH_OVERFLOW);
		flow->tsc = event->has_tsc ? event->tsc : flow->tsc;
		if (!event->ip_suppressed)
			await_start(flow);
		break;
	default:
		break;
	}
}

static __always_inline u64 read_offset(const struct flow *flow)
{
	u64 offset = 0;

	pt_blk_get_offset(flow->decoder, &offset);
	return offset;
}

/*
 * These take and return a status of libipt's.
 *
 * A tick should follow the first branch that uses its packet. But if libipt 2.1 reads a TNT packet
 * at the end of a block, it may give the tick at once. That time waits for the packet's first bit.
 */
static __always_inline int take_events(struct flow *flow, int status)
{
	bool is_early = READS_AN_EVENT_AHEAD && (status & pts_event_pending) &&
			read_offset(flow) != flow->block_offset;
	struct pt_event event;

	while (status >= 0 && (status & pts_event_pending)) {
		status = pt_blk_event(flow->decoder, &event, sizeof(event));
		if (unlikely(status < 0))
			break;
		if (is_early && event.type == ptev_tick) {
			flow->tnt_tsc = event.tsc;
			continue;
		}
		is_early = false;
		if (event.has_tsc && event.type != ptev_overflow)
			flow->tsc = event.tsc;
		if (likely(event.type == ptev_tick))
			flow->from_tsc = flow->tsc;
		else
			take_event(flow, &event);
	}
	return status;
}

static __always_inline int take_block(struct flow *flow, int status)
{
	bool is_last = status & pts_eos;
	const struct cached_insn *from;
	struct pt_block block;

	/* The decoder must have the right code before it reads the first block in user mode. */
	if (unlikely(flow->from.kind == BRANCH_RESUME && flow->awaits == AWAITS_TARGET))
		enter_thread(flow, running_thread(flow));
	if (READS_AN_EVENT_AHEAD)
		pt_blk_get_offset(flow->decoder, &flow->block_offset);
	status = pt_blk_next(flow->decoder, &block, sizeof(block));
	arrive(flow, block.ip);
	/* It goes on as far as it can without packets, but nothing says that the CPU did. */
	if (unlikely(is_last))
		return -pte_eos;
	if (unlikely(status < 0) || !block.ninsn)
		return status;
	flow->ip = block.end_ip;
	if (block.iclass == ptic_other || block.iclass == ptic_ptwrite)
		return status;
	if (READS_AN_EVENT_AHEAD && flow->tnt_tsc &&
	    (block.iclass == ptic_cond_jump || block.iclass == ptic_return)) {
		flow->tsc = flow->tnt_tsc;
		flow->tnt_tsc = 0;
	}
	from = insn_cache_get(flow->insns, block.end_ip);
	if (from->stays_inside && likely(!flow->setup->keeps_inner))
		return status;
	flow->from = *from;
	flow->from_tsc = flow->tsc;
	flow->awaits = flow->from.kind == NO_BRANCH ? AWAITS_NOTHING : AWAITS_TARGET;
	return status;
}

/* Until an error, or -pte_eos. */
static int follow(struct flow *flow, int status)
{
	u64 offset, previous = 0;

	flow->tnt_tsc = 0;
	for (;;) {
		for (int i = 0; i < MAX_BLOCKS_PER_PACKET; i++) {
			status = take_events(flow, status);
			if (likely(status >= 0))
				status = take_block(flow, status);
			if (unlikely(status < 0))
				return status;
		}
		if (pt_blk_get_offset(flow->decoder, &offset) < 0 || offset == previous)
			return -pte_bad_query;
		previous = offset;
	}
}

static bool has_code(struct flow *flow, const struct resync *resync)
{
	const struct mp_aux_trace *trace = flow->setup->trace;
	struct traced_range range;
	int pid;

	flow->tsc = resync->tsc;
	pid = running_thread(flow).pid;
	return traced_code_find(flow->insns->code,
				mp_aux_address_space(trace, pid, time_at(flow, flow->tsc)),
				resync->ip, &range);
}

/* After an error since the PSB at @psb: the offset of the one at which to go on. */
static u64 recover(struct flow *flow, struct resync *resync, u64 psb)
{
	/* It reads ahead, and may have read a PSB that the code had not reached. */
	u64 offset = read_offset(flow);
	u64 from = MAX(offset - MIN(offset, MAX_STATUS_SIZE), flow->passed);

	psb = mp_aux_find_sync(flow->packets->bytes, flow->packets->size, MAX(from, psb + 1));
	while (resync_next(resync, offset, psb)) {
		if (has_code(flow, resync) && resync_write_psb(resync, &psb))
			break;
	}
	return psb;
}

/* Takes the time from the PSB that the decoder has just been set to. */
static void take_sync_time(struct flow *flow, u64 psb)
{
#if READS_AN_EVENT_AHEAD
	/* Since version 2.1, the block decoder knows the time only after it has given an event. */
	struct pt_event_decoder *events = pt_evt_alloc_decoder(pt_blk_get_config(flow->decoder));
	struct pt_event event = { .status_update = 1 };
	int status = pt_evt_sync_set(events, psb);

	while (status >= 0 && event.status_update && !event.has_tsc)
		status = pt_evt_next(events, &event, sizeof(event));
	if (status >= 0 && event.has_tsc)
		flow->tsc = event.tsc;
	pt_evt_free_decoder(events);
#else
	u64 tsc;

	if (pt_blk_time(flow->decoder, &tsc, NULL, NULL) >= 0)
		flow->tsc = tsc;
#endif
}

static void follow_all(struct flow *flow, struct resync *resync)
{
	const struct flow_packets *packets = flow->packets;

	for (u64 psb = 0; psb < packets->size;) {
		int status = pt_blk_sync_set(flow->decoder, psb);

		if (status >= 0) {
			take_sync_time(flow, psb);
			retract_time(flow);
			if (!(status & pts_ip_suppressed))
				await_start(flow);
			flow->packets->starts_running |= !psb && flow->awaits && flow->is_wanted;
			status = follow(flow, status);
		}
		if (status == -pte_eos)
			return;
		flow->insns->failed |= status == -pte_nomem;
		emit_gap(flow, BRANCH_ERROR);
		psb = recover(flow, resync, psb);
	}
}

int flow_follow(const struct flow_setup *setup, struct insn_cache *insns,
		struct flow_packets *packets, branch_vec *branches)
{
	struct pt_config config = setup->config;
	guarded(resync_fini) struct resync resync = { &config };
	struct flow flow = { .setup = setup,
			     .packets = packets,
			     .insns = insns,
			     .branches = branches,
			     .thread = { -1, -1 } };

	config.begin = packets->bytes;
	config.end = packets->bytes + packets->size + packets->overlap;
	flow.decoder = pt_blk_alloc_decoder(&config);
	if (!flow.decoder)
		return -ENOMEM;
	follow_all(&flow, &resync);
	if (!packets->overlap && packets->segment->ends_in_loss)
		emit_gap(&flow, BRANCH_OVERFLOW);
	else if (!packets->overlap && flow.is_running)
		emit_stop(&flow, flow.ip, BRANCH_JUMP);
	packets->ends_running = flow.is_running;
	pt_blk_free_decoder(flow.decoder);
	insn_cache_trim(insns);
	return insns->failed ? -ENOMEM : 0;
}
