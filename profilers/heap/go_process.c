// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <limits.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "core/lib/base/error.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/heap_file/heap_file.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/proc/program_path.h"
#include "core/lib/proc/tracee.h"
#include "core/lib/symbols/go_module.h"
#include "profilers/heap/go_process.h"

/* Go's default. It differs from 0 in one byte, so no thread can see it half written. */
#define GO_SAMPLE_BYTES (512 << 10)
#define STOP_PATIENCE_NS (5 * NS_PER_SEC)

bool go_is_program(const char *name)
{
	auto_buf struct buf path = {};
	auto_close int fd =
		program_find(&path, name) ? -1 : open_regular_file(buf_string(&path), 0);
	bool is_go;
	Elf *elf;

	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	is_go = elf && go_module_is_present(elf);
	elf_end(elf);
	error_clear();
	return is_go;
}

static bool open_program(struct go_process *go)
{
	char link[32], path[PATH_MAX] = "";
	GElf_Ehdr header;
	int fd;

	snprintf(link, sizeof(link), "/proc/%d/exe", go->pid);
	fd = readlink(link, path, sizeof(path) - 1) > 0 ? open(link, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return false;
	go->path = strdup(path);
	go->image = image_open(fd, path, NULL);
	if (!go->path || !go->image || !image_elf(go->image) ||
	    !go_module_is_present(image_elf(go->image)) ||
	    !gelf_getehdr(image_elf(go->image), &header))
		return false;
	/* In the middle of an exec, there is no entry yet. */
	go->bias = proc_auxiliary_value(go->pid, AT_ENTRY);
	if (!go->bias)
		return false;
	go->bias -= header.e_entry;
	return true;
}

struct go_process *go_process_open(int pid)
{
	struct go_process *go = malloc(sizeof(*go));

	if (!go)
		return NULL;
	/* Open the memory first, so that nothing is written to a program that is executed later. */
	*go = (struct go_process){ pid, process_memory_open(pid) };
	if (go->memory_fd < 0 || !open_program(go) || process_memory_is_gone(go->memory_fd)) {
		go_process_free(go);
		return NULL;
	}
	if (image_go_table(go->image))
		go_addresses_find(go->image, go->bias, &go->addresses);
	go->flags = (go->addresses.buckets && go->addresses.rate ? 0 : GO_IS_UNKNOWN) |
		    (go->addresses.has_c_code ? GO_HAS_C_CODE : 0);
	return go;
}

void go_process_free(struct go_process *go)
{
	if (!go)
		return;
	go_process_release(go);
	if (go->has_set_rate)
		process_memory_write(go->memory_fd, go->addresses.rate, &(u64){ 0 }, sizeof(u64));
	close_fd(&go->memory_fd);
	image_close(go->image);
	free(go->path);
	free(go);
}

/* The linker sets the byte only if nothing in the program can read the profile. */
void go_process_start(struct go_process *go, bool is_held)
{
	u8 is_disabled = 0;

	if (go->flags & GO_IS_UNKNOWN ||
	    !process_memory_read(go->memory_fd, go->addresses.is_disabled, &is_disabled, 1) ||
	    is_disabled != 1)
		return;
	if (!is_held || !process_memory_write(go->memory_fd, go->addresses.is_disabled, "", 1))
		go->flags |= GO_LACKS_PAST;
}

bool go_process_read_rate(struct go_process *go, u64 *sample_bytes)
{
	s64 rate;

	if (!process_memory_read(go->memory_fd, go->addresses.rate, &rate, sizeof(rate)))
		return false;
	/* A runtime that was only just starting may have put the 0 back. */
	if (!rate && go->flags & GO_LACKS_PAST &&
	    process_memory_write(go->memory_fd, go->addresses.rate, &(u64){ GO_SAMPLE_BYTES },
				 sizeof(u64))) {
		go->has_set_rate = true;
		rate = GO_SAMPLE_BYTES;
	}
	*sample_bytes = MAX(rate, 0);
	return true;
}

/* The second thread is the runtime's monitor, which runs no Go code and gets few signals. */
static void trace_thread(struct go_process *go)
{
	auto_ints int_vec tids = {};

	if (proc_list_threads(&tids, go->pid) || tids.nr < 2 || tids.items[1] == go->pid ||
	    process_memory_is_gone(go->memory_fd))
		return;
	if (!ptrace(PTRACE_SEIZE, tids.items[1], 0, (long)PTRACE_O_TRACEEXIT))
		go->traced_tid = tids.items[1];
	else
		go->is_untraceable = errno != ESRCH;
}

static bool is_exit_stop(int status)
{
	return status >> 8 == PTRACE_EVENT_EXIT;
}

/* The signal that a stop is to pass on, or 0. */
static long signal_of(int status)
{
	return status >> 8 ? 0 : status;
}

void go_process_watch_exit(struct go_process *go)
{
	unsigned long message = 0;
	siginfo_t info = {};
	int status;

	if (!go->traced_tid && !go->is_untraceable)
		trace_thread(go);
	/* The stop stays unreported, so that its signal is not lost if memprof is killed. */
	if (!go->traced_tid || (!waitid(P_PID, go->traced_tid, &info,
					WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) &&
				!info.si_pid))
		return;
	status = info.si_status;
	if (info.si_code != CLD_TRAPPED) {
		go_process_release(go);
	} else if (is_exit_stop(status)) {
		ptrace(PTRACE_GETEVENTMSG, go->traced_tid, 0, &message);
		go->exit_status = (int)message;
		go->is_exiting = true;
	} else if (status >> 8 == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP) {
		ptrace(PTRACE_LISTEN, go->traced_tid, 0, 0);
	} else {
		ptrace(PTRACE_CONT, go->traced_tid, 0, signal_of(status));
	}
}

void go_process_release(struct go_process *go)
{
	int status, tid = go->traced_tid;

	if (!tid)
		return;
	go->traced_tid = 0;
	go->is_exiting = false;
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	/* A thread that is killed meanwhile leaves its stop, and may stop again in its exit. */
	do
		status = tracee_await_stop(tid, now_ns() + STOP_PATIENCE_NS);
	while (status >= 0 && ptrace(PTRACE_DETACH, tid, 0, signal_of(status)) && errno == ESRCH);
	/* Its process does not end until its tracer has collected it. */
	if (status == -ESRCH)
		waitpid(tid, NULL, __WALL | WNOHANG);
	else if (status < 0)
		error_clear();
}
