// SPDX-License-Identifier: GPL-2.0-only
#include <limits.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/lib/base/thread.h"
#include "core/lib/proc/inner_id.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/proc/program_path.h"
#include "profilers/heap/exec_loader.h"
#include "profilers/heap/hooks/injection.h"
#include "profilers/heap/requests.h"

#define EXEC_PATIENCE_NS (5 * NS_PER_SEC)
#define POLL_NS 20000
#define TRACE_OPTIONS (PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)

struct service {
	struct heap_source *source;
	struct heap_request *request;
	struct heap_request_details details; /* a copy, since any process can change the request */
	u32 number;
	ino_t wakeup_inode;
	int pid, tid; /* in memprof's PID namespace */
	int socket_fd;
};

static int is_wakeup(void *context, const struct mp_mapping *mapping)
{
	const struct service *service = context;

	return mapping->inode == service->wakeup_inode &&
	       starts_with(mapping->path, "/memfd:" SHARED_NAME);
}

/* Only a process of this run has the shared memory. The number tells apart equal inner ids. */
static bool is_asking(struct service *service, int pid)
{
	auto_close int memory_fd = -1;
	u32 number;

	if (proc_inner_id(pid, pid) != service->details.pid || pid == getpid() ||
	    proc_for_each_mapping(pid, is_wakeup, service) != 1)
		return false;
	memory_fd = process_memory_open(pid);
	return process_memory_read(memory_fd, service->details.number_address, &number,
				   sizeof(number)) &&
	       number == service->number;
}

static bool find_thread(struct service *service)
{
	auto_ints int_vec pids = {};
	auto_ints int_vec tids = {};

	if (is_asking(service, service->details.pid))
		service->pid = service->details.pid;
	else
		proc_list_processes(&pids);
	for (size_t i = pids.nr; !service->pid && i--;) {
		if (is_asking(service, pids.items[i]))
			service->pid = pids.items[i];
	}
	if (service->pid)
		proc_list_threads(&tids, service->pid);
	vec_for_each(tid, &tids) {
		if (proc_inner_id(service->pid, *tid) == service->details.tid)
			service->tid = *tid;
	}
	return service->tid;
}

static void answer(struct heap_request *request, u32 state)
{
	request->state = state;
	futex(&request->state, FUTEX_WAKE, INT_MAX, NULL);
}

/* The thread takes the id of its process in the exec, so this waits for any tracee. */
static bool await_exec(const struct service *service)
{
	u64 deadline_ns = now_ns() + EXEC_PATIENCE_NS;

	while (service->request->state == service->number + REQUEST_TRACED &&
	       now_ns() < deadline_ns) {
		siginfo_t info = {};

		if (waitid(P_ALL, 0, &info,
			   WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD))
			return false;
		if (!info.si_pid)
			nanosleep(&(struct timespec){ 0, POLL_NS }, NULL);
		else if (info.si_code != CLD_TRAPPED || info.si_status >> 8)
			/* Until it is collected, the kernel refuses requests for a changed id. */
			return info.si_status >> 8 == PTRACE_EVENT_EXEC &&
			       !waitid(P_PID, info.si_pid, &info, WSTOPPED | WNOHANG | __WALL);
		else
			ptrace(PTRACE_CONT, info.si_pid, 0, (long)info.si_status);
	}
	return false;
}

/* The end of this thread detaches the tracee, whether that has stopped or not. */
static void *follow_exec(void *context)
{
	struct service *service = context;

	prctl(PR_SET_TIMERSLACK, 1000);
	if (ptrace(PTRACE_SEIZE, service->tid, 0, (long)TRACE_OPTIONS))
		return NULL;
	answer(service->request, service->number + REQUEST_TRACED);
	if (await_exec(service)) {
		service->socket_fd =
			exec_loader_run(service->source, service->pid, service->details.needs);
		ptrace(PTRACE_DETACH, service->pid, 0, 0);
	} else if (service->request->state == service->number + REQUEST_CANCELLED &&
		   !ptrace(PTRACE_INTERRUPT, service->tid, 0, 0) &&
		   !tracee_await_interrupt(service->tid, now_ns() + EXEC_PATIENCE_NS)) {
		/* Detach now: after pthread_join(), the tracee could ask again too early. */
		ptrace(PTRACE_DETACH, service->tid, 0, 0);
	}
	return NULL;
}

int request_serve(struct heap_source *source, const struct wakeup *wakeup,
		  struct heap_request *request)
{
	u32 state = request->state;
	struct service service = { source, request, request->details, state - REQUEST_ASKED,
				   .socket_fd = -1 };
	struct stat status;
	pthread_t thread;

	if (state % NR_REQUEST_STEPS != REQUEST_ASKED)
		return -1;
	if (!fstat(wakeup->memory_fd, &status))
		service.wakeup_inode = status.st_ino;
	if (find_thread(&service)) {
		if (service.details.fd >= 0)
			service.socket_fd =
				copy_descriptor(service.pid, service.tid, service.details.fd);
		else if (!thread_start(&thread, follow_exec, &service))
			pthread_join(thread, NULL);
	}
	error_clear();
	answer(request, 0);
	return service.socket_fd;
}

int request_hold_program(struct mp_program *program)
{
	auto_buf struct buf path = {};
	int preview_pid, err;

	if (program_find(&path, mp_program_name(program)) ||
	    executable_kind(buf_string(&path)) != EXECUTABLE_STATIC)
		return 0;
	err = mp_program_load(program, &preview_pid);
	/* Where ptrace is forbidden, the program is intact. */
	if (err && !mp_program_awaits_exec(program))
		return err;
	error_clear();
	return !err;
}

void request_load_program(struct heap_source *source)
{
	int pid = mp_program_pid(source->target->program);

	/* Keep PTRACE_O_EXITKILL: a PROGRAM that has not started must not outlive memprof. */
	if (!ptrace(PTRACE_SETOPTIONS, pid, 0, (long)(TRACE_OPTIONS | PTRACE_O_EXITKILL)))
		exec_loader_run(source, pid, NEEDS_RECORDER);
}
