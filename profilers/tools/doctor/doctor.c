// SPDX-License-Identifier: GPL-2.0-only
/* doctor: what this machine and this user can measure, and how to get the rest. */
#include <linux/hw_breakpoint.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <memprof/profiler.h>

#include "core/lib/base/error.h"
#include "core/lib/base/escape.h"
#include "core/lib/output/sink.h"
#include "core/lib/output/text_table.h"
#include "core/lib/perf/perf_open.h"
#include "core/lib/perf/vendor.h"
#include "events/probes/definitions.h"
#include "events/tracepoints/tracepoint.h"
#include "profilers/tools/doctor/doctor.h"

struct doctor {
	bool wants_report;
	struct command_trial window;
	const char *sampling_method; /* by which llc-hotspot can sample misses, or NULL */
};

/* Each check returns 0, or an error whose message is the remedy, or SEE_NOTES. */
#define SEE_NOTES 1

static int check_own_processes(void)
{
	int err = perf_features()->open_err;

	return err ? perf_open_error(err, "perf events", 0) : 0;
}

static int needs_privilege(int paranoid)
{
	return mp_error(EACCES, "run as root, or set sysctl kernel.perf_event_paranoid=%d",
			paranoid);
}

static int check_kernel_mode(void)
{
	return perf_features()->kernel ? 0 : needs_privilege(1);
}

static int check_all_processes(void)
{
	struct perf_event_attr dummy = perf_dummy_attr();

	return perf_probe(&dummy, -1, sched_getcpu()) ? needs_privilege(0) : 0;
}

static int check_exact_loss(void)
{
	if (perf_features()->open_err)
		return needs_privilege(2);
	return perf_features()->lost_count ?
		       0 :
		       mp_error(
			       ENOTSUP,
			       "needs Linux 6.0; older kernels do not report events lost at the end of a run");
}

static int check_tracepoints(void)
{
	const char *folder;

	return tracefs_find(&folder);
}

static int check_syscall_tracepoints(void)
{
	auto_strings string_vec names = {};

	if (tracepoints_match("syscalls:sys_enter_mmap", &names))
		return mp_error(EACCES, "needs tracepoints");
	return names.nr ? 0 : mp_error(ENOENT, "needs a kernel with CONFIG_FTRACE_SYSCALLS");
}

/* The command's last note is its error. */
static int check_success(const struct command_trial *trial)
{
	if (trial->has_succeeded)
		return 0;
	return mp_error(ECHILD, "%s",
			trial->notes.nr ? trial->notes.items[trial->notes.nr - 1] :
					  "the command failed");
}

static int check_probe(const struct doctor *doctor, enum metric metric)
{
	int err = check_success(&doctor->window);

	return !err && doctor->window.list.runs.items->disabled >> metric & 1 ? SEE_NOTES : err;
}

static int check_bpf(const struct doctor *doctor)
{
	int err = check_probe(doctor, METRIC_MMAP_CALLS);

	if (err == SEE_NOTES && geteuid())
		return mp_error(EPERM, "run as root, or with CAP_BPF and CAP_PERFMON");
	return err;
}

static int check_event(struct perf_event_attr attr, const char *otherwise)
{
	attr.exclude_kernel = attr.exclude_hv = 1;
	if (perf_features()->open_err)
		return mp_error(EACCES, "cannot be checked, because perf events are not allowed");
	return perf_probe(&attr, 0, -1) ? mp_error(ENOENT, "%s", otherwise) : 0;
}

/* Whether each kind of core accepts the generic event. */
static int check_on_cores(const struct perf_event_attr *attr, const char *otherwise)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	int err = core_pmus_read(&pmus, PMU_SYSFS);

	vec_for_each(pmu, &pmus)
		err = err ?: check_event(core_pmu_event(pmu, attr), otherwise);
	return err;
}

static int check_pmu(void)
{
	return check_on_cores(
		&(struct perf_event_attr){ .type = PERF_TYPE_HARDWARE,
					   .config = PERF_COUNT_HW_CPU_CYCLES },
		"no PMU (hardware counters); use bare metal, or a VM with a virtual PMU");
}

static int check_cycles(const struct doctor *doctor)
{
	int err = check_pmu() ?: check_success(&doctor->window);

	return err || run_measures(doctor->window.list.runs.items, METRIC_CYCLES) ? err : SEE_NOTES;
}

static int check_llc(const struct doctor *doctor)
{
	return check_pmu() ?: check_probe(doctor, METRIC_LLC_LOADS);
}

static int check_tlb(const struct doctor *doctor)
{
	return check_pmu() ?: check_probe(doctor, METRIC_DTLB_LOADS);
}

static int check_miss_samples(const struct doctor *doctor)
{
	int err = check_pmu();

	if (!err && !doctor->sampling_method)
		return mp_error(
			ENOENT,
			"this PMU cannot sample cache misses, so llc-hotspot estimates them with a timer");
	return err;
}

static int check_branch_stacks(void)
{
	struct perf_event_attr branches = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
		.sample_period = 1000000,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY,
	};

	return check_pmu() ?:
			     check_on_cores(&branches,
					    "this CPU or its hypervisor does not support the feature");
}

static int check_vendor_events(void)
{
	guarded(core_pmus_fini) core_pmu_vec pmus = {};
	int err = check_pmu() ?: core_pmus_read(&pmus, PMU_SYSFS);

	if (err)
		return err;
	vec_for_each(pmu, &pmus) {
		if (vendor_list_name(pmu))
			return 0;
	}
	return mp_error(ENOENT, "%s",
			vendor_library_is_installed() ?
				"this version of libpfm4 has no list of events for this CPU" :
				"install libpfm4");
}

static int check_watchpoints(void)
{
	static long watched;

	return check_event((struct perf_event_attr){ .type = PERF_TYPE_BREAKPOINT,
						     .bp_type = HW_BREAKPOINT_W,
						     .bp_addr = (uintptr_t)&watched,
						     .bp_len = sizeof(watched) },
			   "the hypervisor hides the debug registers, or all of them are in use");
}

static int check_file(const char *path, const char *otherwise)
{
	return access(path, F_OK) ? mp_error(ENOENT, "%s", otherwise) : 0;
}

static int check_working_set(void)
{
	return check_file("/proc/self/clear_refs", "needs a kernel with CONFIG_PROC_PAGE_MONITOR");
}

static int check_kprobes(void)
{
	return definitions_check(true);
}

static int check_uprobes(void)
{
	return definitions_check(false);
}

static int check_intel_pt(void)
{
	return check_file(PMU_SYSFS "/intel_pt", "needs an Intel CPU, usually on bare metal");
}

static const struct check {
	const char *feature;
	int (*run)(void);
	const char *gives;
	int (*judge)(const struct doctor *doctor); /* in place of @run, from the commands' trials */
} checks[] = {
	{ "your own processes", check_own_processes, "perf events on -p, -t and -- PROGRAM" },
	{ "kernel mode", check_kernel_mode, "events inside system calls and the scheduler" },
	{ "all processes", check_all_processes,
	  "-C, --cgroups, --comm, and runs without a target" },
	{ "exact loss", check_exact_loss, "every dropped event is counted" },
	{ "tracepoints", check_tracepoints, "the commands trace and list" },
	{ "system call events", check_syscall_tracepoints, "-e syscalls:*" },
	{ "BPF", NULL, "mem-window's memory calls and write faults", check_bpf },
	{ "working set", check_working_set, "mem-window --wss" },
	{ "cycles", NULL, "mem-window's cycles and instructions", check_cycles },
	{ "LLC counters", NULL, "mem-window's last-level cache counts (llc_*)", check_llc },
	{ "TLB counters", NULL, "mem-window's TLB counts (dtlb_* and itlb_*)", check_tlb },
	{ "miss samples", NULL, "llc-hotspot and -e llc", check_miss_samples },
	{ "vendor events", check_vendor_events,
	  "-e with the CPU maker's event names; see 'memprof list'" },
	{ "branch stacks", check_branch_stacks, "mem-window --lbr" },
	{ "uprobes", check_uprobes, "-e uprobe:, uretprobe: and usdt:" },
	{ "kprobes", check_kprobes, "-e kprobe: and kretprobe:" },
	{ "watchpoints", check_watchpoints, "bp-watch and -e mem:ADDRESS" },
	{ "Intel PT", check_intel_pt, "exact call traces in pt-flame" },
};

static void put_limit(struct buf *out, const char *name, rlim_t limit, rlim_t unit,
		      const char *unit_name)
{
	if (limit == RLIM_INFINITY)
		buf_printf(out, "%s unlimited", name);
	else
		buf_printf(out, "%s %llu%s", name, (unsigned long long)(limit / unit), unit_name);
}

static void put_machine(struct buf *out, bool hides_user)
{
	struct rlimit files, locked;
	struct utsname host;

	uname(&host);
	getrlimit(RLIMIT_NOFILE, &files);
	getrlimit(RLIMIT_MEMLOCK, &locked);
	buf_printf(out, "Linux %s on %s, %ld CPUs, ", host.release, host.machine,
		   sysconf(_SC_NPROCESSORS_ONLN));
	if (hides_user)
		buf_puts(out, geteuid() ? "not root\n" : "root\n");
	else
		buf_printf(out, "user %d\n", (int)geteuid());
	buf_printf(out, "perf_event_paranoid %d", perf_paranoid());
	put_limit(out, ", descriptors", files.rlim_max, 1, "");
	put_limit(out, ", locked memory", locked.rlim_cur, 1024, " KiB");
	buf_puts(out, "\n\n");
}

static void put_checks(struct buf *out, const struct doctor *doctor)
{
	static const struct text_table table = {
		.columns = { { .is_left = true, .min_width = 3 },
			     { .is_left = true },
			     { .is_left = true } },
		.nr_columns = 3,
		.gap = 2,
	};
	auto_buf struct buf cells = {};
	bool needs_notes = false;

	array_for_each(check, checks) {
		int err = check->run ? check->run() : check->judge(doctor);
		const char *detail = err < 0 ? error_message(err) : check->gives;

		if (err == SEE_NOTES) {
			detail = "mem-window cannot measure this; its notes below say why";
			needs_notes = true;
		}
		buf_printf(&cells, "%s\t%s\t", err ? "no" : "yes", check->feature);
		escape_text(&cells, detail, strlen(detail));
		if (!err && check->judge == check_miss_samples)
			buf_printf(&cells, " (method: %s)", doctor->sampling_method);
		buf_putc(&cells, '\n');
		error_clear();
	}
	text_table_put(out, &table, &cells);
	if (needs_notes) {
		buf_puts(out, "\nmem-window's notes:\n");
		command_trial_put_notes(out, &doctor->window);
	}
}

static int examine(struct doctor *doctor, struct buf *out)
{
	static const char *const methods[] = { "precise", "counter" };
	const char *const *program = KNOWN_WORKLOAD("spin", "1000");
	int err = try_command(&doctor->window, WORDS("mem-window"), program);

	array_for_each(method, methods) {
		guarded(command_trial_fini) struct command_trial hotspot = {};

		if (!err && !doctor->sampling_method && !check_pmu())
			err = try_command(&hotspot, WORDS("llc-hotspot", "--method", *method),
					  program);
		if (hotspot.has_succeeded)
			doctor->sampling_method = *method;
	}
	if (err)
		return err;
	error_clear();
	put_machine(out, doctor->wants_report);
	put_checks(out, doctor);
	return doctor->wants_report ? hardware_report_add(out) : 0;
}

static int doctor_main(const struct mp_command *command)
{
	struct doctor *doctor = command->state;
	auto_buf struct buf text = {}, public = {};
	int err = examine(doctor, &text);

	command_trial_fini(&doctor->window);
	if (err || !doctor->wants_report)
		return err ?: sink_print(&text);
	put_without_paths(&public, buf_string(&text));
	return sink_print(&public);
}

static const struct mp_option doctor_options[] = {
	{ "report", 0, MP_OPTION_FLAG, offsetof(struct doctor, wants_report), NULL,
	  "Also describe the CPU and measure two known programs, for a bug report. The output names no host, user, process or file" },
	{},
};

static const struct mp_help doctor_help = {
	.topic = MP_TOPIC_CHECKS,
};

static const struct mp_profiler doctor_profiler = {
	.version = MP_INTERFACE_VERSION,
	.name = "doctor",
	.summary = "Show what you can measure on this machine, and how to enable missing features",
	.usage = "[--report]",
	.help = "Each line says whether one feature works for the current user. A 'yes' line ends with what\n"
		"the feature makes possible. A 'no' line ends with the cause or the remedy.\n",
	.options = doctor_options,
	.state_size = sizeof(struct doctor),
	.main = doctor_main,
	.more_help = &doctor_help,
};
MP_REGISTER(doctor_profiler);
