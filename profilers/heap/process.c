// SPDX-License-Identifier: GPL-2.0-only
/* Begins and ends the profile of each process. */
#include <sys/stat.h>
#include <sys/wait.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "profilers/heap/frees.h"
#include "profilers/heap/go_profile.h"
#include "profilers/heap/heap.h"
#include "profilers/heap/ring.h"

#define MAX_COMMAND 1024

static void describe_process(struct heap_process *process, struct heap_item *item,
			     struct buf *command)
{
	struct proc_stat stat = { .comm = "kernel" };

	if (process->pid && proc_read_stat(&stat, process->pid, 0))
		copy_string(stat.comm, "<...>");
	item->begin.parent_pid = stat.parent_pid;
	copy_string(process->comm, stat.comm);
	if (file_read(command, "/proc/%d/cmdline", process->pid) || !command->size) {
		buf_puts(command, stat.comm);
		buf_putc(command, '\0');
	}
	command->size = MIN(command->size - !!command->size, MAX_COMMAND);
	for (size_t i = 0; i < command->size; i++) {
		if (!command->data[i])
			command->data[i] = ' ';
	}
	/* A server that sets its title leaves padding. */
	while (command->size && command->data[command->size - 1] == ' ')
		command->size--;
	item->begin.command = buf_string(command);
}

static void name_after_command(struct heap_process *process, const char *command)
{
	int size = (int)strcspn(command, " ");
	const char *slash = memrchr(command, '/', size), *name = slash ? slash + 1 : command;

	snprintf(process->comm, sizeof(process->comm), "%.*s", size - (int)(name - command), name);
}

/* Returns 0 if the process has ended, or this user may not inspect it. */
static ino_t executable_of(int pid)
{
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	return stat(path, &status) ? 0 : status.st_ino;
}

bool heap_process_runs_same_program(const struct heap_process *process)
{
	ino_t executable = executable_of(process->pid);

	return (!executable || !process->executable || executable == process->executable) &&
	       !pidfd_has_exited(process->pidfd);
}

const char *heap_process_why_unseen(const struct heap_process *process)
{
	const struct ring_reader *ring = process->ring;

	if (ring && ring->shared->lacks_hooks)
		return "a security policy or a breakpoint prevents memprof from hooking its allocator";
	/* A malloc() that only wraps the next one hides nothing. */
	if (ring && ring->has_unknown_malloc && !process->pools[HEAP_BLOCKS].allocated.count)
		return "it has an allocator of its own";
	return NULL;
}

struct heap_end heap_process_exit_cause(const struct heap_process *process)
{
	const struct mp_program *program = mp_target(process->heap->node)->program;
	bool is_program = process->pid == mp_program_pid(program);
	struct mp_program_outcome outcome;
	int status = -1;

	if (is_program && mp_program_read_outcome(program, &outcome))
		status = outcome.wait_status;
	else if (process->pidfd >= 0)
		status = pidfd_wait_status(process->pidfd, process->pid);
	if (status < 0)
		return (struct heap_end){ process->has_called_exit ? HEAP_EXITED : HEAP_VANISHED };
	if (WIFSIGNALED(status))
		return (struct heap_end){ HEAP_KILLED, WTERMSIG(status) };
	/* Whether the status of another process can still be read is chance. */
	return (struct heap_end){ HEAP_EXITED,
				  .exit_status = is_program ? WEXITSTATUS(status) : 0 };
}

int heap_process_begin(struct heap *heap, const struct heap_item *begin, struct heap_process **out)
{
	struct heap_process *process =
		map_ensure(&heap->processes, heap->nr_processes, sizeof(*process));
	auto_buf struct buf command = {};
	struct heap_item item = *begin;
	int err;

	if (!process)
		return -ENOMEM;
	/* A recording knows no earlier time, and --from must mean the same moment with --load. */
	if (!heap->nr_processes && !heap->allocs.nr && !mp_interval_ns(heap->node))
		heap->start_ns = item.time_ns;
	*process = (struct heap_process){ heap,
					  heap->nr_processes++,
					  (int)item.begin.pid,
					  .pidfd = -1,
					  .end.how = ENDING_NONE,
					  .sample_bytes = item.begin.sample_bytes,
					  .time_ns = item.time_ns,
					  .snapshot_ns = heap->start_ns + heap->from_ns };
	/* A library that is loaded again may get other addresses. */
	process->stacks.ignores_addresses = true;
	if (item.begin.command) {
		name_after_command(process, item.begin.command);
	} else {
		describe_process(process, &item, &command);
		process->executable = executable_of(process->pid);
	}
	process->command = strdup(item.begin.command);
	err = process->command ? heap_save(process, &item, NULL) : -ENOMEM;
	if (err)
		heap_process_free(map_remove(&heap->processes, process->number));
	else
		*out = process;
	return err;
}

void heap_process_free(void *value)
{
	struct heap_process *process = value;

	leaks_free_process(process);
	vec_for_each(site, &process->sites)
		free(*site);
	vec_fini(&process->sites);
	footprint_fini(&process->footprint);
	frees_free(process->frees);
	go_reading_free(process->go_reading);
	stack_set_clear(&process->stacks);
	live_tree_fini(&process->mappings);
	live_table_fini(&process->blocks);
	free(process->command);
	if (!process->ring)
		close_fd(&process->pidfd);
	free(process);
}

int heap_process_end(struct heap_process *process, u64 time_ns, struct heap_end end)
{
	struct heap *heap = process->heap;
	/* The kernel does not say which process's events it has lost. */
	struct heap_item loss = { HEAP_LOST, .lost = heap->probes ? mp_lost(heap->node) : 0 };
	int err = loss.lost ? heap_consume(process, &loss, NULL) : 0;

	heap_advance(process, time_ns);
	heap->nr_allocating +=
		process->pools[HEAP_BLOCKS].allocated.count || process->footprint.go_ns;
	process->end = end;
	runtime_read_perf_map(process);
	err = err ?: heap_save_late_names(process);
	err = err ?: resident_finish(process);
	err = err ?: leaks_end_process(process);
	err = err ?: heap_save(process, &(struct heap_item){ HEAP_EXIT, .end = end }, NULL);
	err = err ?: heap_report_process(process);
	if (!heap->wants[REPORT_FAILURES] && !heap->reports_failures)
		heap->nr_unreported_failures += process->nr_failures;
	heap_process_free(map_remove(&heap->processes, process->number));
	return err;
}

int heap_end_all_processes(struct heap *heap, u64 time_ns, enum heap_ending ending)
{
	int err = 0;

	for (u32 number = 0; !err && heap->processes.nr; number++) {
		struct heap_process *process = map_get(&heap->processes, number);

		if (process)
			err = heap_process_end(process, time_ns, (struct heap_end){ ending });
	}
	return err;
}
