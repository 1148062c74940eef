// SPDX-License-Identifier: GPL-2.0-only
#include <asm/ptrace.h>
#include <linux/bpf_perf_event.h>
#include <sys/ioctl.h>

#include "core/capture/source.h"
#include "core/lib/perf/kernel_types.h"
#include "core/lib/proc/procfs.h"
#include "events/tracepoints/tracepoint.h"
#include "expr/bpf.h"

#ifdef __x86_64__
#define IP_OFFSET offsetof(struct bpf_perf_event_data, regs.rip)
#define FILTERS_BREAKPOINTS true
#else
#define IP_OFFSET offsetof(struct bpf_perf_event_data, regs.pc)
#define FILTERS_BREAKPOINTS false
#endif

enum {
	CONTEXT = BPF_REG_6,
};

/* Why BPF cannot filter this event for memprof alone, or NULL if it can. */
static const char *bpf_obstacle(const struct perf_event_attr *attr)
{
	if (attr->sample_type & PERF_SAMPLE_RAW)
		return "BPF cannot read this event's raw data";
	switch (attr->type) {
	case PERF_TYPE_SOFTWARE:
	case PERF_TYPE_HARDWARE:
	case PERF_TYPE_HW_CACHE:
	case PERF_TYPE_RAW:
		return NULL;
	case PERF_TYPE_BREAKPOINT:
		return FILTERS_BREAKPOINTS ? NULL :
					     "on arm64, BPF can make a watchpoint trap forever";
	default:
		/* Among them are probes, where it would hide events from every other tool. */
		return "BPF filters only software, hardware and breakpoint events";
	}
}

/*
 * Linux 6.1 does not store an address of 0, such as that of a null pointer's fault, until it writes
 * the record. Unless the kernel zeroes its stack, BPF sees a stale value; only the flags tell.
 */
static const char *put_address(struct mp_bpf_code *code)
{
	int data = kernel_member_offset("bpf_perf_event_data_kern", "data");
	int flags = kernel_member_offset("perf_sample_data", "sample_flags");
	size_t unset;

	if (data < 0)
		return "the kernel has no BTF, so memprof cannot check that BPF sees the right address";
	if (flags < 0) {
		code_alu_imm(code, BPF_MOV, BPF_REG_0, PERF_SAMPLE_ADDR);
	} else {
		code_read_kernel(code, CONTEXT, data, sizeof(u64));
		code_read_kernel(code, BPF_REG_0, flags, sizeof(u64));
	}
	code_alu_imm(code, BPF_AND, BPF_REG_0, PERF_SAMPLE_ADDR);
	unset = code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0);
	code_load(code, BPF_REG_0, CONTEXT, offsetof(struct bpf_perf_event_data, addr));
	code_land(code, unset);
	return NULL;
}

static bool is_member(const struct mp_field *field, size_t offset)
{
	return field->offset == offset && field->size == sizeof(u64);
}

const char *kernel_filter_load_field(void *context, struct mp_bpf_code *code,
				     const struct mp_field *field)
{
	const struct perf_event_attr *attr = context;
	u64 sampled = attr->sample_type;

	if (is_member(field, offsetof(struct mp_sample, addr)) && (sampled & PERF_SAMPLE_ADDR))
		return put_address(code);
	if (is_member(field, offsetof(struct mp_sample, ip)) && (sampled & PERF_SAMPLE_IP)) {
		code_load(code, BPF_REG_0, CONTEXT, IP_OFFSET);
		return attr->precise_ip ?
			       "the ip of a precise event can differ from the ip that BPF sees in the registers" :
			       NULL;
	}
	if (!is_member(field, offsetof(struct mp_sample, period)))
		return "the kernel does not sample this field";
	if (sampled & PERF_SAMPLE_PERIOD)
		code_load(code, BPF_REG_0, CONTEXT,
			  offsetof(struct bpf_perf_event_data, sample_period));
	else
		code_constant(code, BPF_REG_0, layout_of(attr).period);
	return NULL;
}

static const char *load_field(void *context, struct mp_bpf_code *code, const struct mp_field *field)
{
	struct source *source = context;

	vec_for_each(constant, &source->kernel_filter.constants) {
		if (constant->field == field) {
			code_constant(code, BPF_REG_0, constant->value);
			return NULL;
		}
	}
	return kernel_filter_load_field(&source->attr, code, field);
}

/* Builds the program for an event whose payload is a struct mp_sample. A filter may be NULL. */
static int build_program(struct source *source, const struct mp_expr *const filters[2],
			 struct expr_plan plans[2], struct mp_bpf_code *code)
{
	const struct expr_bpf bpf = { { load_field, source, -CODE_WORD_SLOT },
				      proc_in_initial_pid_namespace() };
	size_t dropped;
	int err = 0;

	code_alu(code, BPF_MOV, CONTEXT, BPF_REG_1);
	code_alu_imm(code, BPF_MOV, BPF_REG_0, 1);
	if (filters[0])
		err = expr_plan_bpf(filters[0], &bpf, code, &plans[0]);
	dropped = code_jump_imm(code, BPF_JEQ, BPF_REG_0, 0);
	if (!err && filters[1])
		err = expr_plan_bpf(filters[1], &bpf, code, &plans[1]);
	code_land(code, dropped);
	code_exit(code);
	return err;
}

static int plan_ftrace(struct kernel_filter *filter, const struct mp_expr *const filters[2])
{
	const struct expr_ftrace_options options = { proc_in_initial_pid_namespace(),
						     tracepoint_field_type };
	int err = 0;

	for (int i = 0; !err && i < 2; i++)
		err = filters[i] ? expr_plan_ftrace(filters[i], &options, &filter->plans[i]) : 0;
	return err;
}

static void note_refusal(const struct sources *sources, const struct source *source,
			 const char *why)
{
	/* Print only one note for an event that is opened on several kinds of core. */
	vec_for_each(other, &sources->list) {
		if ((*other)->event == source->event && (*other)->kernel_filter.refused)
			return;
	}
	mp_note("the filter of %s runs in user space: %s", source->event->name, why);
}

static int plan_bpf(const struct sources *sources, struct source *source,
		    const struct mp_expr *const filters[2])
{
	struct kernel_filter *filter = &source->kernel_filter;
	guarded(code_fini) struct mp_bpf_code code = {};
	int fd, err = build_program(source, filters, filter->plans, &code);
	const char *why;

	if (err || (!expr_plan_uses_kernel(&filter->plans[0]) &&
		    !expr_plan_uses_kernel(&filter->plans[1])))
		return err;
	fd = code_load_program(&code, BPF_PROG_TYPE_PERF_EVENT, 0);
	if (fd >= 0) {
		filter->program_fd = fd;
		return 0;
	}
	why = fd == -EPERM ? "BPF needs root, or CAP_BPF and CAP_PERFMON" :
			     "the kernel refused the BPF program";
	array_for_each(plan, filter->plans)
		expr_plan_withdraw(plan, why);
	if (!mp_option_given(source->node, "explain"))
		note_refusal(sources, source, why);
	filter->refused = true;
	return 0;
}

static const char *obstacle_for(const struct source *source)
{
	if (mp_option_given(source->node, "no-pushdown"))
		return "--no-pushdown";
	if (source->bpf_fd >= 0 || source->kernel_filter.is_required)
		return "the profiler's own BPF program is already attached to this event";
	return source->event->tracepoint ? NULL : bpf_obstacle(&source->attr);
}

int kernel_filter_plan(const struct sources *sources, struct source *source,
		       const struct mp_expr *output_filter)
{
	const struct mp_expr *filters[2] = { source->filter, output_filter };
	struct kernel_filter *filter = &source->kernel_filter;
	const char *obstacles[2] = { obstacle_for(source), obstacle_for(source) };
	int err = 0;

	if (source->exec || (source->filter && expr_has_effects(source->filter)))
		obstacles[1] = "the event's own expression must see every record";
	for (int i = 0; !err && i < 2; i++) {
		if (filters[i] && obstacles[i])
			err = expr_plan_user_space(take(filters[i]), obstacles[i],
						   &filter->plans[i]);
	}
	if (err || (!filters[0] && !filters[1]))
		return err;
	return source->event->tracepoint ? plan_ftrace(filter, filters) :
					   plan_bpf(sources, source, filters);
}

void kernel_filter_put_ftrace(const struct kernel_filter *filter, struct buf *out)
{
	const char *own = filter->plans[0].filter, *common = filter->plans[1].filter;

	/* Each filter is a chain of &&, so the filters need no parentheses. */
	buf_printf(out, "%s%s%s", own ?: "", own && common ? " && " : "", common ?: "");
}

static int attach(const struct kernel_filter *filter, int fd)
{
	auto_buf struct buf text = {};

	if (filter->program_fd)
		return ioctl(fd, PERF_EVENT_IOC_SET_BPF, filter->program_fd) ? -errno : 0;
	kernel_filter_put_ftrace(filter, &text);
	return text.size && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, buf_string(&text)) ? -errno : 0;
}

int kernel_filter_apply(struct source *source, int fd)
{
	struct kernel_filter *filter = &source->kernel_filter;
	int err = filter->refused ? 0 : attach(filter, fd);

	if (!err)
		return 0;
	if (filter->is_required)
		return mp_error(-err, "cannot attach a BPF filter to %s: %m", source->event->name);
	filter->refused = true;
	mp_note("the kernel refused the filter of %s (%s), so all of it runs in user space",
		source->event->name, strerror(-err));
	return 0;
}

void kernel_filter_fini(struct kernel_filter *filter)
{
	array_for_each(plan, filter->plans)
		expr_plan_fini(plan);
	vec_fini(&filter->constants);
	if (filter->program_fd)
		close(filter->program_fd);
}
