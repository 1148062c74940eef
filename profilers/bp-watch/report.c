// SPDX-License-Identifier: GPL-2.0-only
#include <signal.h>

#include "core/procfs.h"
#include "core/symbols/naming.h"
#include "core/symbols/own_frame.h"
#include "profilers/bp-watch/bp_watch.h"

/* What is known of one hit. */
struct finding {
	struct watchpoint *watchpoint;
	struct mp_record sample;
	struct access access;
	struct values values;
	bool has_stopped;
};

static const char *access_name(const struct finding *finding)
{
	const struct values *values = &finding->values;
	u32 asked = finding->watchpoint->access;

	if (asked == HW_BREAKPOINT_X)
		return "execute";
	if (asked == HW_BREAKPOINT_R &&
	    (finding->access.reads || !watchpoint_sifts_reads(finding->watchpoint)))
		return "read";
	if (asked == HW_BREAKPOINT_W || finding->access.writes)
		return "write";
	if (finding->access.reads)
		return "read";
	return values->has_old && values->from && strcmp(values->from, "memory") == 0 &&
			       values->value != values->old ?
		       "write" :
		       NULL;
}

/* Returns the size of what is known. */
static size_t fill_hit(struct hit *hit, const struct finding *finding, const struct mp_frame *frame)
{
	const struct watchpoint *watchpoint = finding->watchpoint;
	const struct values *values = &finding->values;

	hit->place = (struct place){ .what = watchpoint->name,
				     .access = access_name(finding),
				     .ip = finding->access.entry.address,
				     .exact = finding->access.is_exact,
				     .function = frame->function,
				     .module = frame->module,
				     .file = frame->file,
				     .line = frame->line ?: MP_MISSING };
	hit->address = watchpoint->address;
	hit->value_from = values->from;
	if (!finding->sample.registers.mask)
		return offsetof(struct hit, registers);
	memcpy(hit->registers, finding->sample.registers.values, sizeof(hit->registers));
	if (!values->from)
		return offsetof(struct hit, value);
	hit->value = watchpoint_value(watchpoint, values->value);
	hit->old = watchpoint_value(watchpoint, values->old);
	return values->has_old && strcmp(hit->place.access ?: "", "read") != 0 ?
		       sizeof(*hit) :
		       offsetof(struct hit, old);
}

/* The same stack, from the accessing instruction and not from the one after it. */
static int step_stack_back(struct bp_watch *watch, struct mp_stack *stack,
			   const struct finding *finding)
{
	*stack = *finding->sample.stack;
	if (!stack->nr || stack->entries->address != finding->sample.ip)
		return 0;
	if (vec_reserve(&watch->stack, stack->nr))
		return -ENOMEM;
	stack->entries =
		memcpy(watch->stack.items, stack->entries, stack->nr * sizeof(*stack->entries));
	watch->stack.items[0] = finding->access.entry;
	return 0;
}

static bool prints_hits(const struct mp_node *node)
{
	const struct settings *settings = &node->settings;

	/* As with trace, whoever asks for a graph wants lines only if they say where or how. */
	return mp_prints_text(node) && (!node->graph || settings->output || settings->format);
}

static int emit(struct mp_node *node, const struct finding *finding, struct mp_record *record,
		const struct mp_frame *frame)
{
	struct bp_watch *watch = mp_state(node);
	int err;

	if (watch->only_summary)
		return mp_add_to_graph(node, record);
	err = mp_emit(node, record);
	if (err <= 0 || !prints_hits(node))
		return MIN(err, 0);
	watch->text.size = 0;
	return hit_put_text(&watch->text, node, finding->watchpoint, record, frame) ?:
		       node_print(node, &watch->text);
}

static void end_watching(struct mp_node *node)
{
	struct bp_watch *watch = mp_state(node);

	bp_watch_arm(node, false);
	watch->is_over = true;
	/* The end of the run would end a PROGRAM too. */
	if (!node_target(node)->program.pid)
		mp_done(node);
}

static int stop_target(struct mp_node *node, const struct finding *finding)
{
	const struct mp_record *sample = &finding->sample;
	int pid = sample->pid;
	char when[64] = "at the hit";

	end_watching(node);
	if (!finding->has_stopped) {
		if (pid <= 0 || proc_has_ended(pid, 0) || kill(pid, SIGSTOP)) {
			mp_note("process %d could not be stopped, or had ended by the time that its hit was read",
				pid);
			return 0;
		}
		snprintf(when, sizeof(when), "%" PRIu64 " ms after the hit",
			 (now_ns() - sample->time_ns) / NS_PER_MS);
	}
	mp_note("stopped process %d %s of thread %d; 'gdb -p %d' attaches, and 'kill -CONT %d' lets it go on%s",
		pid, when, sample->tid, pid, pid,
		node_target(node)->program.pid ? "; Ctrl-C ends it" : "");
	return 0;
}

static int report(struct mp_node *node, const struct finding *finding)
{
	static const struct mp_frame unknown;
	struct watchpoint *watchpoint = finding->watchpoint;
	struct site *site = finding->access.entry.site;
	struct mp_record record = finding->sample;
	struct bp_watch *watch = mp_state(node);
	const struct mp_frame *frame;
	struct mp_stack stack;
	struct hit hit;
	int err = 0;

	if (site)
		site_name(site);
	frame = site && site->frames ? own_frame(site->frames) : &unknown;
	record.event = &watchpoint->events.whole;
	record.data = &hit;
	record.size = fill_hit(&hit, finding, frame);
	if (watchpoint->access == HW_BREAKPOINT_R && strcmp(hit.place.access ?: "", "write") == 0)
		return 0;
	if (watchpoint->filter && !expr_matches(watchpoint->filter, &record) &&
	    !finding->has_stopped) {
		node->run->stream.filtered++;
		return 0;
	}
	watchpoint->nr_hits++;
	record.event = &watchpoint->events.shown;
	record.ip = hit.place.ip;
	record.addr = hit.address;
	if (record.stack) {
		err = step_stack_back(watch, &stack, finding);
		record.stack = &stack;
	}
	err = err   ?:
		      sites_add(&watch->sites, &hit.place, &finding->access.entry, frame,
				record.tid);
	err = err ?: emit(node, finding, &record, frame);
	if (++watch->nr_hits == watch->max_hits && !watch->stops)
		mp_done(node);
	return err || !watch->stops ? err : stop_target(node, finding);
}

static int report_trap(struct mp_node *node, const struct mp_record *sample)
{
	struct bp_watch *watch = mp_state(node);
	struct finding finding = { .sample = *sample };
	struct trap trap;
	int err;

	/* Raw data is aligned to 4 bytes only. */
	memcpy(&trap, sample->data, sizeof(trap));
	finding.watchpoint = &watch->watchpoints.items[trap.watchpoint];
	finding.sample.registers = (struct mp_registers){ HIT_REGISTERS, (u64 *)trap.registers };
	finding.has_stopped = trap.flags & TRAP_STOPS;
	err = access_find(&finding.access, node, &watch->instructions, finding.watchpoint,
			  &finding.sample);
	if (trap.flags & TRAP_ASKS) {
		watch_kernel_answer(&watch->kernel, &trap, &finding.access.recipe);
		return err;
	}
	finding.values = values_of_trap(&trap, finding.watchpoint, &finding.access);
	return err ?: report(node, &finding);
}

/* The trap takes away the reservation, so the store fails, and is tried again for ever. */
static int report_exclusive(struct mp_node *node, const struct finding *finding)
{
	int err = report(node, finding);

	mp_note("the watch has ended: the atomic operation at %#" PRIx64
		" cannot succeed while %s is watched; only the atomic instructions of Armv8.1 can",
		finding->sample.ip, finding->watchpoint->name);
	end_watching(node);
	return err;
}

static int report_sample(struct mp_node *node, const struct mp_record *sample)
{
	const struct piece *piece = (const struct piece *)sample->event;
	struct finding finding = { piece->watchpoint, *sample };
	struct bp_watch *watch = mp_state(node);
	int err = history_is_echo(&watch->history, piece, sample);

	if (err)
		return MIN(err, 0);
	/* Those are not the kernel's. */
	if (sample->in_kernel)
		finding.sample.registers = (struct mp_registers){};
	err = access_find(&finding.access, node, &watch->instructions, finding.watchpoint,
			  &finding.sample);
	if (!err && finding.access.is_exclusive)
		return report_exclusive(node, &finding);
	if (!err && finding.watchpoint->size)
		err = values_infer(&finding.values, &watch->history, node, finding.watchpoint,
				   &finding.access, sample);
	return err ?: report(node, &finding);
}

int bp_watch_report(struct mp_node *node, const struct mp_record *sample)
{
	return (sample->event == &trap_event ? report_trap : report_sample)(node, sample);
}
