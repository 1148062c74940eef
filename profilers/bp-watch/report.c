// SPDX-License-Identifier: GPL-2.0-only
#include <signal.h>

#include "core/lib/symbols/naming.h"
#include "core/lib/symbols/own_frame.h"
#include "profilers/bp-watch/bp_watch.h"

static const char *access_name(const struct hit_finding *finding)
{
	const struct hit_values *values = &finding->values;
	u32 asked = finding->watchpoint->access;

	if (finding->action)
		return finding->action;
	if (asked == HW_BREAKPOINT_X)
		return "execute";
	if (asked == HW_BREAKPOINT_W || finding->access.writes)
		return "write";
	if (finding->access.reads ||
	    (asked == HW_BREAKPOINT_R && !watchpoint_drops_writes(finding->watchpoint)))
		return "read";
	return values->has_old && values->from && strcmp(values->from, "memory") == 0 &&
			       values->value != values->old ?
		       "write" :
		       NULL;
}

/* Returns the size of the payload, which ends before the first unknown member. */
static size_t fill_hit(struct hit *hit, const struct hit_finding *finding,
		       const struct hit_frames *frames)
{
	const struct mp_frame *frame = frames->own, *caller = frames->caller;
	const struct watchpoint *watchpoint = finding->watchpoint;
	const struct hit_values *values = &finding->values;

	hit->place = (struct hit_place){ .what = watchpoint->name,
					 .access = access_name(finding),
					 .ip = finding->access.entry.address,
					 .exact = finding->access.is_exact,
					 .function = frame->function,
					 .module = frame->module,
					 .file = frame->file,
					 .line = frame->line ?: MP_MISSING,
					 .caller = caller ? caller->function : NULL,
					 .caller_file = caller ? caller->file : NULL,
					 .caller_line = caller && caller->line ? caller->line :
										 MP_MISSING };
	hit->address = watchpoint->address ?: MP_MISSING;
	hit->gap_ns = finding->action ? finding->gap_ns : MP_MISSING;
	hit->unwatched = finding->unwatched;
	hit->owner_tid = watchpoint->is_per_thread ? (u64)watchpoint->owner_tid : MP_MISSING;
	hit->value_from = values->from;
	hit->text = hit->detail = hit->value_text = hit->old_text = hit->preposition = hit->remark =
		NULL;
	if (!finding->sample.registers.mask)
		return offsetof(struct hit, registers);
	memcpy(hit->registers, finding->sample.registers.values, sizeof(hit->registers));
	if (!values->from)
		return offsetof(struct hit, value);
	hit->value = watchpoint_value(watchpoint, values->value);
	hit->old = watchpoint_value(watchpoint, values->old);
	return values->has_old && !hit_is(hit, "read") ? sizeof(*hit) : offsetof(struct hit, old);
}

static int emit(struct mp_node *node, const struct hit_finding *finding, struct hit *hit,
		const struct mp_record *record, const struct block_life *freed)
{
	struct bp_watch *watch = mp_state(node);
	int taken;

	if (watch->only_summary)
		return mp_add_to_graph(node, record);
	if (mp_prints_records(node))
		return hit_print(&watch->printer, finding->watchpoint, hit, record,
				 &finding->values, freed);
	taken = mp_emit(node, record);
	return MIN(taken, 0);
}

static void end_watching(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);

	bp_watch_arm(node, false);
	watch->is_over = true;
	follow_stop(node);
	/* The end of the run would end a PROGRAM too. */
	if (!mp_program_pid(mp_target(node)->program))
		mp_done(node);
}

static bool passes_filter(struct mp_node *node, const struct hit_finding *finding,
			  struct mp_record record)
{
	const struct bp_watch *watch = mp_state(node);
	struct watchpoint *watchpoint = finding->watchpoint;
	size_t whole = hit_is(record.data, "read") ? offsetof(struct hit, old) : sizeof(struct hit);
	struct mp_value result = {};

	/* A value that was read later may come from any later write. */
	if (finding->values.is_later)
		record.size = MIN(record.size, offsetof(struct hit, value));
	if (watchpoint->size && record.size < whole)
		result = mp_expr_evaluate(watchpoint->filter_value, &record);
	else
		result.integer = mp_expr_matches(watchpoint->filter, &record);
	if (finding->has_stopped ||
	    (!result.missing && (result.type == MP_DOUBLE ? result.real != 0 : result.integer)))
		return true;
	if (finding->action)
		return false;
	/* The user may be waiting for a match that cannot come. */
	if (result.missing && !watchpoint->nr_unjudged++)
		mp_note("a hit on %s lacks a value that the filter needs; such hits are counted, and %s",
			watchpoint->name, watch->stops ? "do not stop the target" : "not shown");
	mp_count_filtered(node);
	return false;
}

/* Finds the frames to blame. The record's stack then starts at the access, and lies in @stack. */
static int find_frames(struct bp_watch *watch, const struct hit_finding *finding,
		       struct mp_record *record, struct mp_stack *stack, struct hit_frames *frames)
{
	static const struct mp_frame unknown;
	struct site *site = finding->access.entry.site;
	int err;

	if (site)
		site_name(site);
	frames->own = site && site->frames ? own_frame(site->frames) : &unknown;
	if (!record->stack)
		return 0;
	*stack = *record->stack;
	record->stack = stack;
	/* The sample's stack starts at the instruction after the access. */
	err = stack_replace_leaf(stack, finding->sample.ip, finding->access.entry, &watch->stack);
	if (err || address_is_in_kernel(finding->watchpoint->address))
		return err;
	return caller_find(&watch->callers, &watch->instructions, stack, &frames->caller);
}

/* A change is no hit: it is in no table and no graph, and it stops nothing. */
static int emit_change(struct mp_node *node, const struct hit_finding *finding, struct hit *hit,
		       const struct mp_record *record, const struct hit_frames *frames)
{
	struct bp_watch *watch = mp_state(node);

	if (watch->only_summary || mp_has_graph(node))
		return 0;
	hit->place.label = site_format(&watch->label, &hit->place, frames);
	return emit(node, finding, hit, record, NULL);
}

/* Returns the block, if this is the first use after free that is shown for the site. */
static const struct block_life *take_use_after_free(struct bp_watch *watch,
						    const struct watched_block *block,
						    const struct hit_frames *frames)
{
	u64 key = hash_word((uintptr_t)frames->own, (uintptr_t)frames->caller);

	if (!block || block->at_hit.state != BLOCK_FREED ||
	    (map_get(&watch->explained_uses, key) && !watch->printer.shows_stacks))
		return NULL;
	map_put(&watch->explained_uses, key, watch);
	return &block->at_hit;
}

int bp_watch_show(struct mp_node *node, const struct hit_finding *finding)
{
	static const char *const states[] = { NULL, "live", "freed", "reused" };
	static const char *const remarks[] = { NULL, NULL, "use after free", "after reuse" };
	struct watchpoint *watchpoint = finding->watchpoint;
	const struct watched_block *block = block_of(node, watchpoint);
	enum block_state state = block ? block->at_hit.state : BLOCK_AWAITED;
	struct hit_frames frames = { .remark = finding->action ? NULL : remarks[state] };
	struct mp_record record = finding->sample;
	struct bp_watch *watch = mp_state(node);
	char text[sizeof(u64) + 1] = "";
	struct mp_stack stack;
	struct hit hit;
	int err = find_frames(watch, finding, &record, &stack, &frames);

	if (err || (frames.remark && stack_is_in_allocator(record.stack)))
		return err;
	record.event = &watchpoint->events.whole;
	record.data = &hit;
	record.size = fill_hit(&hit, finding, &frames);
	hit.place.block = states[state];
	if (watchpoint->is_text && finding->values.from)
		hit.text = memcpy(text, &finding->values.value, watchpoint->size);
	if (watchpoint->access == HW_BREAKPOINT_R && hit_is(&hit, "write") &&
	    !finding->access.reads)
		return 0;
	/* A use after free needs the records of its block, whatever the filter is. */
	if (watchpoint->filter && !(finding->action && block) &&
	    !passes_filter(node, finding, record))
		return 0;
	record.event = &watchpoint->events.shown;
	record.ip = hit.place.ip;
	record.addr = watchpoint->address;
	if (!watch->printer.shows_stacks && !(block && (finding->action || state == BLOCK_FREED)))
		record.stack = NULL;
	if (finding->action)
		return emit_change(node, finding, &hit, &record, &frames);
	watchpoint->nr_hits++;
	err = sites_add(&watch->sites, &hit.place, &frames, record.tid);
	err = err ?: emit(node, finding, &hit, &record, take_use_after_free(watch, block, &frames));
	if (++watch->nr_hits == watch->max_hits && !watch->stops)
		mp_done(node);
	if (watch->stops) {
		end_watching(node);
		stop_at_hit(node, &finding->sample, finding->has_stopped);
	}
	return err;
}

/* The same instruction may access any of the watchpoints, and one may lie in a block. */
static bool needs_stack(const struct bp_watch *watch, const struct hit_finding *finding)
{
	struct site *site = finding->access.entry.site;

	return watch->printer.shows_stacks || watch->blocks.event || finding->sample.in_kernel ||
	       !site || site_is_library(site);
}

static void take_address(const struct bp_watch *watch, struct watchpoint *watchpoint, u64 address,
			 const struct mp_record *sample)
{
	watchpoint->address = address;
	if (watchpoint->is_per_thread)
		watchpoint->owner_tid =
			copies_find_owner(&watch->follower.copies, watchpoint, sample);
}

static int report_trap(struct mp_node *node, const struct mp_record *sample)
{
	struct bp_watch *watch = mp_state(node);
	struct hit_finding finding = { .sample = *sample };
	struct trap trap;
	int err;

	/* Raw data is aligned to 4 bytes only. */
	memcpy(&trap, sample->data, sizeof(trap));
	if (watch->is_over) {
		/* The kernel may have stopped a second process before the first hit was read. */
		if ((trap.flags & TRAP_STOPS) && sample->pid > 0 &&
		    sample->pid != watch->stopped_pid)
			kill(sample->pid, SIGCONT);
		return 0;
	}
	finding.watchpoint = &watch->watchpoints.items[trap.watchpoint];
	if (exec_is_stale(node, finding.watchpoint, sample)) {
		if ((trap.flags & TRAP_STOPS) && sample->pid > 0) {
			watch_kernel_allow_stop(&watch->kernel);
			kill(sample->pid, SIGCONT);
		}
		return 0;
	}
	take_address(watch, finding.watchpoint, trap.address, sample);
	finding.sample.registers = (struct mp_registers){ HIT_REGISTERS, (u64 *)trap.registers };
	finding.has_stopped = trap.flags & TRAP_STOPS;
	err = access_find(&finding.access, node, &watch->instructions, finding.watchpoint,
			  &finding.sample);
	if (trap.flags & TRAP_ASKS) {
		watch_kernel_answer(&watch->kernel, &trap, &finding.access.rule);
		return err;
	}
	if (sample->stack && !needs_stack(watch, &finding))
		watch_kernel_omit_stacks(&watch->kernel, trap.registers[TRAP_IP]);
	finding.values = values_of_trap(
		&trap, finding.watchpoint, &finding.access,
		watch_kernel_was_contested(&watch->kernel, trap.watchpoint, sample->time_ns));
	return err ?: bp_watch_show(node, &finding);
}

/* On arm64 the trap clears the reservation, so the store fails, and is tried again for ever. */
static int report_exclusive(struct mp_node *node, const struct hit_finding *finding)
{
	int err = bp_watch_show(node, finding);

	mp_note("the watch has ended: the atomic operation at %#" PRIx64
		" cannot succeed while %s is watched; only the atomic instructions of Armv8.1 can",
		finding->sample.ip, finding->watchpoint->name);
	end_watching(node);
	return err;
}

static int report_inferred(struct mp_node *node, struct hit_finding *finding)
{
	struct bp_watch *watch = mp_state(node);
	int err = 0;

	if (exec_is_stale(node, finding->watchpoint, &finding->sample))
		return 0;
	if (finding->access.is_exclusive)
		return report_exclusive(node, finding);
	if (finding->watchpoint->size)
		err = values_infer(&finding->values, &watch->history, node, finding->watchpoint,
				   &finding->access, &finding->sample);
	return err ?: bp_watch_show(node, finding);
}

/*
 * arm64 gives one address for an access, however wide, and the kernel reports only the watchpoints
 * at that address, or else the nearest. The operand shows which watchpoints were touched.
 */
static int report_overlapped(struct mp_node *node, struct hit_finding *reported)
{
	struct bp_watch *watch = mp_state(node);
	bool has_reported = false;
	int err = 0;

	for (size_t i = 0;
	     !err && !watch->is_over && !mp_is_done(node) && i < watch->watchpoints.nr; i++) {
		struct hit_finding finding = *reported;

		finding.watchpoint = &watch->watchpoints.items[i];
		if (finding.watchpoint != reported->watchpoint) {
			/* Its address is known only in its own samples. */
			if (finding.watchpoint->place.anchor)
				continue;
			err = access_find(&finding.access, node, &watch->instructions,
					  finding.watchpoint, &finding.sample);
			if (!finding.access.is_certain)
				continue;
			if (!err)
				err = history_expect_duplicate(&watch->history, finding.watchpoint,
							       &finding.sample);
		} else if (finding.access.is_elsewhere) {
			continue;
		}
		err = err ?: report_inferred(node, &finding);
		has_reported = true;
	}
	return err || has_reported ? err : report_inferred(node, reported);
}

static int report_sample(struct mp_node *node, const struct mp_record *sample)
{
	const struct watch_piece *piece = (const struct watch_piece *)sample->event;
	struct hit_finding finding = { piece->watchpoint, *sample };
	struct bp_watch *watch = mp_state(node);
	int err = history_is_duplicate(&watch->history, piece, sample);

	if (err)
		return MIN(err, 0);
	if (piece->watchpoint->place.anchor)
		take_address(watch, piece->watchpoint, sample->addr - piece->offset, sample);
	/* The sample has the user registers, which say nothing of an access by the kernel. */
	if (sample->in_kernel)
		finding.sample.registers = (struct mp_registers){};
	err = access_find(&finding.access, node, &watch->instructions, finding.watchpoint,
			  &finding.sample);
	if (err)
		return err;
	return !IS_X86 && finding.watchpoint->size ? report_overlapped(node, &finding) :
						     report_inferred(node, &finding);
}

int bp_watch_report(struct mp_node *node, const struct mp_record *sample)
{
	struct bp_watch *watch = mp_state(node);

	if (sample->event == &copy_table_event) {
		copies_take_change(&watch->follower.copies, sample);
		return 0;
	}
	if (watch_kernel_is_trap(sample->event))
		return report_trap(node, sample);
	if (sample->event == &path_check_event)
		return moves_take_check(node, sample);
	if (sample->event == &block_change_event)
		return blocks_take_change(node, sample);
	if (sample->event == watch->blocks.event)
		return blocks_take_call(node, sample);
	anchors_for_each(i, &watch->watchpoints.anchors) {
		if (sample->event == &watch->watchpoints.anchors.items[i].event)
			return watch->is_over ? 0 : moves_take_write(node, i, sample);
	}
	return watch->is_over ? 0 : report_sample(node, sample);
}
