// SPDX-License-Identifier: GPL-2.0-only
/* oom: a flight recorder that explains OOM kills. */
#include <sys/stat.h>

#include <memprof/page.h>
#include <memprof/step.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/error.h"
#include "core/lib/bpf/machine_wide.h"
#include "profilers/oom/oom.h"
#include "profilers/oom/report.h"

#include "profilers/oom/oom.skel.h"

#define TICK_NS (50 * NS_PER_MS)
#define MIN_SCAN_NS (250 * NS_PER_MS)

enum {
	/* Work that can wait is repeated only after this many times the CPU time that it took. */
	IDLE_PAUSE = 1000,
	SCAN_PAUSE = 500,
	URGENT_PAUSE = 10,
	STACK_COPY_BYTES = 32768,
};

static const struct mp_event victim_event = { "OOM kills" };

static int load_programs(struct oom *oom, const struct mp_target *target)
{
	auto_memcg struct memcg own = {};
	struct stat namespace = {};
	int err;

	oom->bpf = oom_bpf__open_and_load();
	err = oom->bpf ? oom_bpf__attach(oom->bpf) : -errno;
	if (err || !oom->bpf)
		return machine_wide_error(err, "oom");
	stat("/proc/self/ns/pid", &namespace);
	oom->bpf->bss->namespace_inode = namespace.st_ino;
	oom->bpf->bss->has_chosen_cgroups = target->cgroups.nr;
	/* Without the memory controller, the machine can still run out. */
	if (memcg_open_of_process(&own, getpid()))
		error_clear();
	oom->bpf->bss->is_v1 = own.is_v1;
	return machine_wide_choose_cgroups(oom->bpf->maps.chosen_cgroups, &target->cgroups);
}

static int check_folder(struct mp_node *node, const struct oom *oom)
{
	const char *format = mp_option_text(node, "format");

	if (!oom->folder)
		return 0;
	if (mp_is_nested(node) || (format && strcmp(format, "csv") == 0))
		return mp_usage_error(
			"--reports cannot be used with --format csv, or when oom is nested in another command");
	return 0;
}

static int declare_records(struct mp_node *node)
{
	int err = mp_declare(node, &kill_event) ?: mp_declare_unfiltered(node, &kill_usage_event);

	err = err ?: mp_declare_unfiltered(node, &kill_charge_event);
	err = err ?: mp_declare_unfiltered(node, &kill_stalls_event);
	return err ?: mp_declare_step(node, "snapshot");
}

static int oom_setup(struct mp_node *node)
{
	const struct mp_target *target = mp_target(node);
	struct oom *oom = mp_state(node);
	int err = mp_refuse(node, "cpus tids",
			    "the OOM killer chooses among whole processes; use -p or --cgroups");

	mp_offer_page(node);
	if (!err && oom->arm_percent > 100)
		err = mp_usage_error("--arm-at takes a percentage of the limit, from 0 to 100");
	err = err ?: check_folder(node, oom) ?: declare_records(node) ?: load_programs(oom, target);
	/* The interval only empties the sums of stalls. Small rings suit a run of many days. */
	err = err ?: mp_open_selector(node, "stalls/--than 0 -i 10s -m 1024/");
	err = err ?: mp_open_event(node, &machine_wide_output, &victim_event);
	err = err ?: mp_tune_input(node, &victim_event, MP_INPUT_ALL_PROCESSES | MP_INPUT_STACKS);
	if (!err && mp_target_is_tasks(target))
		err = mp_watch_tasks(node, MP_WATCH_NAMES);
	if (err)
		return err;
	mp_use_user_stacks(node, STACK_COPY_BYTES);
	oom->cgroups.near_share = oom->arm_percent / 100;
	oom->cgroups.span_ns = oom->span_ns;
	oom->arming = (struct arming){ target, &oom->pids, oom->bpf->bss->verdicts };
	return 0;
}

static bool has_usage_changed(const struct watched_cgroup *cgroup)
{
	u64 now = cgroup->needed_bytes, before = cgroup->sampled_needed_bytes;

	return !cgroup->sampled_ns ||
	       MAX(now, before) - MIN(now, before) > cgroup->limit_bytes / 10;
}

/* One cgroup at a time, the one that has waited longest. */
static int sample_usage(struct mp_node *node, u64 now)
{
	struct oom *oom = mp_state(node);
	struct watched_cgroup *chosen = NULL;
	u64 start_ns;
	int err;

	vec_for_each(at, &oom->cgroups.all) {
		struct watched_cgroup *cgroup = *at;
		bool is_urgent = has_usage_changed(cgroup);

		if (watched_cgroup_is_active(&oom->cgroups, cgroup) &&
		    (is_urgent || now - cgroup->sampled_ns >= oom->span_ns / 16) &&
		    now - oom->usage_run_ns >=
			    oom->usage_cost_ns * (is_urgent ? URGENT_PAUSE : IDLE_PAUSE) &&
		    (!chosen || cgroup->sampled_ns < chosen->sampled_ns))
			chosen = cgroup;
	}
	if (!chosen)
		return 0;
	start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	err = oom_sample_usage(node, chosen, now_ns(), NULL);
	oom->usage_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	oom->usage_run_ns = now;
	return err;
}

static bool is_scan_due(const struct oom *oom)
{
	/* A program often joins its cgroup just before an exec. */
	return now_ns() - oom->cgroups.scanned_ns >=
	       (oom->has_new_program ? oom->scan_cost_ns * URGENT_PAUSE :
				       MAX(oom->scan_cost_ns * SCAN_PAUSE, MIN_SCAN_NS));
}

static int scan_cgroups(struct mp_node *node)
{
	struct oom *oom = mp_state(node);
	u64 start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	int err;

	oom->has_new_program = false;
	err = watched_cgroups_scan(&oom->cgroups, mp_target(node), &oom->pids);
	if (oom->cgroups.has_new)
		machine_wide_renew_cgroups(oom->bpf->maps.chosen_cgroups,
					   &mp_target(node)->cgroups);
	else
		oom->scan_cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return err;
}

static int tick(struct mp_node *node)
{
	struct oom *oom = mp_state(node);
	int err = is_scan_due(oom) ? scan_cgroups(node) : 0;

	err = err ?: watched_cgroups_check(&oom->cgroups, now_ns());
	if (!err && !oom->no_snapshot)
		err = arming_update(&oom->arming, &oom->cgroups, now_ns());
	return err ?: sample_usage(node, now_ns());
}

static void note_limits(const struct mp_node *node, const struct oom *oom)
{
	const struct watched_cgroup *shared = NULL;
	bool has_limit = false;

	vec_for_each(cgroup, &oom->cgroups.all) {
		has_limit |= (*cgroup)->limit_bytes != MP_MISSING;
		if ((*cgroup)->limit_bytes != MP_MISSING && (*cgroup)->holds_memprof)
			shared = shared ?: *cgroup;
	}
	if (shared)
		mp_note("memprof runs in the cgroup %s itself, so it counts against that cgroup's limit, may be killed too, and cannot take a snapshot; run memprof outside the cgroup, and give the cgroup with --cgroups",
			shared->memcg.path);
	if (!has_limit && !mp_program_name(mp_target(node)->program))
		mp_note("no memory limit applies to the target now; if a limit is set later, memprof will watch it");
}

static int oom_start(struct mp_node *node, u64 time_ns)
{
	struct oom *oom = mp_state(node);
	int err = mp_for_each_descriptor(node, &victim_event, machine_wide_connect,
					 oom->bpf->maps.outputs);

	if (!err && oom->folder)
		err = destination_make_users_folder(oom->folder);
	if (!err && mp_target_is_tasks(mp_target(node)))
		err = mp_target_list_processes(mp_target(node), &oom->pids);
	err = err ?: tick(node);
	if (!err)
		note_limits(node, oom);
	return err ?: mp_set_timer(node, TICK_NS, tick);
}

static int follow_tasks(struct mp_node *node, const struct mp_record *record)
{
	const struct mp_task_change *change = record->data;
	struct oom *oom = mp_state(node);

	if (record->event == &mp_fork_event && record->pid != change->parent_pid &&
	    mp_target(node)->inherit)
		return ints_add(&oom->pids, record->pid);
	if (record->event == &mp_rename_event)
		oom->has_new_program |= change->exec;
	if (record->event != &mp_exit_event || !mp_process_has_exited(node, record->pid))
		return 0;
	vec_for_each(pid, &oom->pids) {
		if (*pid == record->pid)
			*pid = oom->pids.items[--oom->pids.nr];
	}
	return 0;
}

static int take_victim(struct mp_node *node, const struct mp_record *record)
{
	const struct mp_target *target = mp_target(node);
	struct oom *oom = mp_state(node);
	struct oom_victim victim = {};
	u64 nr_kills = oom->nr_kills;
	int err = 0;

	memcpy(&victim, record->data, MIN(record->size, sizeof(victim)));
	/* A service that restarts gets a new cgroup, and may be killed before the next scan. */
	if (!victim.is_in_chosen_cgroup) {
		if (!oom_victim_has_chosen_path(&victim, &target->cgroups))
			return 0;
		err = scan_cgroups(node);
	}
	if (!err && (mp_target_is_tasks(target) ? ints_contain(&oom->pids, (int)victim.pid) :
						  mp_target_has_name(target, victim.comm)))
		err = oom_explain_kill(node, record, &victim);
	arming_forget(&oom->arming, (int)victim.pid);
	if (!err && oom->nr_kills > nr_kills)
		mp_update_page(node);
	return err;
}

static int oom_record(struct mp_node *node, const struct mp_record *record)
{
	struct oom *oom = mp_state(node);

	if (record->event == &victim_event)
		return take_victim(node, record);
	if (mp_is_task_event(record->event))
		return follow_tasks(node, record);
	return record_is(record, "stall") ? history_add_stall(&oom->stalls, record, oom->span_ns) :
					    0;
}

static int oom_finish(struct mp_node *node)
{
	MP_AUTO_REPORT struct mp_report *text = mp_report_new(node);
	struct oom *oom = mp_state(node);

	arming_fini(&oom->arming);
	if (!oom->nr_kills)
		mp_report_line(text, "No process was OOM-killed.");
	return mp_report_print(text);
}

static void oom_destroy(struct mp_node *node)
{
	struct oom *oom = mp_state(node);

	arming_fini(&oom->arming);
	watched_cgroups_fini(&oom->cgroups);
	stall_history_fini(&oom->stalls);
	vec_fini(&oom->pids);
	oom_bpf__destroy(oom->bpf);
}

static const struct mp_option oom_options[] = {
	{ "reports", 0, MP_OPTION_STRING, offsetof(struct oom, folder), "DIR",
	  "Also save the report of each kill as a file in this folder",
	  .completion = MP_COMPLETE_FOLDER },
	{ "history", 0, MP_OPTION_SECONDS, offsetof(struct oom, span_ns), "SECONDS",
	  "How much of the time before a kill a report covers", .default_value = "300s" },
	{ "arm-at", 0, MP_OPTION_REAL, offsetof(struct oom, arm_percent), "PERCENT",
	  "Attach to the likely victims when unreclaimable memory reaches this percentage of the limit",
	  .default_value = "80" },
	{ "no-snapshot", 0, MP_OPTION_FLAG, offsetof(struct oom, no_snapshot), NULL,
	  "Never attach to a process with ptrace. Reports then have no snapshot of the victim" },
	{},
};

static const struct mp_help oom_help = {
	.topic = MP_TOPIC_USAGE,
	.examples = "  memprof oom --cgroups /system.slice/db.service\n"
		    "  memprof oom --reports /var/log/oom\n"
		    "  memprof oom -- systemd-run --scope -p MemoryMax=1G PROGRAM\n",
	.events = (const struct mp_event *const[]){ &kill_event, &kill_usage_event,
						    &kill_charge_event, &kill_stalls_event, NULL },
	.replaces = "oomkill",
};

static const struct mp_profiler oom_profiler = {
	.version = MP_INTERFACE_VERSION,
	.flags = MP_ORDERED | MP_OWN_TEXT | MP_LIVE_ONLY,
	.name = "oom",
	.summary =
		"Wait for OOM kills, and show which process grew and which variable held the memory",
	.usage = "[--reports DIR] [options] [-- PROGRAM ARGS]",
	.help = "oom records the last minutes of each cgroup's memory use and stalls, and prints them when\n"
		"a process is OOM-killed. When a cgroup is near its limit, oom attaches to the likely\n"
		"victims with ptrace, so that it can take a snapshot of the process that is killed. It\n"
		"never prevents a kill or changes a limit. It needs root.\n",
	.options = oom_options,
	.refuses = "cpus tids interval overwrite record " MP_STACK_OPTIONS,
	.state_size = sizeof(struct oom),
	.setup = oom_setup,
	.start = oom_start,
	.record = oom_record,
	.finish = oom_finish,
	.destroy = oom_destroy,
	.more_help = &oom_help,
};
MP_REGISTER(oom_profiler);
