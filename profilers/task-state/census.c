// SPDX-License-Identifier: GPL-2.0-only
#include "core/target/procfs.h"
#include "core/recording/recorder.h"
#include "core/recording/replay.h"
#include "core/run/run.h"
#include "events/perf_open.h"
#include "profilers/task-state/census.h"

#define FACT_TAKEN "threads_read_ns"
#define FACT_GLOBAL_IDS "threads_have_global_ids"
/* Each holds lines of "PID TID STATE NAME", with the name in hexadecimal. */
#define FACT_THREADS "threads_%zu"

enum {
	THREADS_PER_FACT = 800
};

/* An event on a thread is enabled only for as long as the thread has a CPU. */
static enum state running_or_runnable(int tid)
{
	struct perf_event_attr attr = perf_dummy_attr();
	auto_close int fd = -1;
	struct {
		u64 count, enabled_ns;
	} values;

	attr.disabled = 0;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	fd = perf_open(&attr, tid, -1, 0);
	if (fd < 0 || read(fd, &values, sizeof(values)) != sizeof(values))
		return STATE_UNKNOWN;
	return values.enabled_ns ? STATE_RUNNING : STATE_RUNNABLE;
}

static int add_from_proc(struct thread_census *census, struct thread_id id)
{
	struct resident_thread thread = { id };
	struct proc_stat stat;

	if (proc_read_stat(&stat, id.pid, id.tid) || proc_stat_has_ended(&stat, true))
		return 0;
	thread.state =
		stat.state == 'R' ? running_or_runnable(id.tid) : state_from_letter(stat.state);
	copy_string(thread.comm, stat.comm);
	return vec_push(&census->threads, thread);
}

static int read_proc(struct thread_census *census, const struct target *target)
{
	thread_vec ids = {};
	/* A PROGRAM's life begins with its exec. */
	int err = program_awaits_exec(&target->program) ? 0 : target_list_threads(target, &ids);

	vec_for_each(id, &ids)
		err = err ?: add_from_proc(census, *id);
	vec_fini(&ids);
	census->taken_ns = now_ns();
	census->has_global_ids = proc_in_initial_pid_namespace();
	return err;
}

static void put_thread(struct buf *out, const struct resident_thread *thread)
{
	buf_printf(out, "%d %d %s ", thread->id.pid, thread->id.tid, state_names[thread->state]);
	for (const char *at = thread->comm; *at; at++)
		buf_put_hex(out, (u8)*at, 2);
	buf_putc(out, '\n');
}

static int save(const struct thread_census *census, struct recorder *recorder)
{
	auto_buf struct buf lines = {};
	char key[32];

	recorder_note_time(recorder, FACT_TAKEN, census->taken_ns);
	recorder_note(recorder, FACT_GLOBAL_IDS, census->has_global_ids ? "1" : "0");
	for (size_t i = 0; i < census->threads.nr; i++) {
		put_thread(&lines, &census->threads.items[i]);
		if ((i + 1) % THREADS_PER_FACT && i + 1 < census->threads.nr)
			continue;
		snprintf(key, sizeof(key), FACT_THREADS, i / THREADS_PER_FACT);
		recorder_note(recorder, key, buf_string(&lines));
		lines.size = 0;
	}
	return lines.failed ? -ENOMEM : 0;
}

static int add_from_line(struct thread_census *census, char *line)
{
	struct resident_thread thread = { .state = STATE_UNKNOWN };
	const char *state;

	thread.id.pid = (int)strtol(line, &line, 10);
	thread.id.tid = (int)strtol(line, &line, 10);
	line += *line == ' ';
	state = strsep(&line, " ");
	if (thread.id.tid <= 0 || !line)
		return 0;
	for (int i = 0; i < NR_STATES; i++) {
		if (strcmp(state, state_names[i]) == 0)
			thread.state = i;
	}
	for (size_t i = 0; i < MP_COMM_SIZE - 1 && line[0] && line[1]; i++, line += 2)
		thread.comm[i] = (char)strtoul((char[]){ line[0], line[1], 0 }, NULL, 16);
	return vec_push(&census->threads, thread);
}

static int load(struct thread_census *census, const struct recording *recording)
{
	int err = 0;

	census->taken_ns = fact_number(recording, FACT_TAKEN);
	census->has_global_ids = !census->taken_ns || fact_number(recording, FACT_GLOBAL_IDS);
	for (size_t i = 0; !err; i++) {
		auto_free char *lines = NULL;
		char key[32], *rest;

		snprintf(key, sizeof(key), FACT_THREADS, i);
		if (!recording_fact(recording, key))
			break;
		rest = lines = strdup(recording_fact(recording, key));
		err = lines ? 0 : -ENOMEM;
		while (!err && rest)
			err = add_from_line(census, strsep(&rest, "\n"));
	}
	return err;
}

int thread_census_take(struct thread_census *census, struct mp_node *node)
{
	struct run *run = node->run;
	int err;

	if (run->replay)
		return load(census, run->replay->recording);
	err = read_proc(census, &run->target);
	return err || !run->stream.recorder ? err : save(census, run->stream.recorder);
}
