// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <memprof/breakpoint.h>
#include <memprof/error.h>

#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "core/target/program.h"

enum {
	PATIENCE_MS = 2000,
	POLL_MS = 5,
	/* What the held child may still touch between reading its peak and the exec. */
	EXEC_BYTES = 512 << 10,
};

/* What the held child is sent: a single byte to go, this word, or NAME=value. */
#define USE_STDERR "stderr"

static void __attribute__((noreturn))
await_release(const struct mp_program *program, int channel, const char *path, char **argv)
{
	static char message[1 << 17];
	ssize_t size;

	while ((size = TEMP_FAILURE_RETRY(read(channel, message, sizeof(message) - 1))) > 1) {
		message[size] = '\0';
		if (strcmp(message, USE_STDERR) == 0)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		else
			putenv(strdup(message) ?: message);
	}
	/* If memprof fails or dies first, it reads nothing. */
	if (size == 1) {
		struct rusage usage;
		int errnum;

		getrusage(RUSAGE_SELF, &usage);
		*program->inherited_peak_bytes = usage.ru_maxrss * UINT64_C(1024);
		execvp(path, argv);
		errnum = errno;
		send(channel, &errnum, sizeof(errnum), MSG_NOSIGNAL);
	}
	_exit(127);
}

static int exec_error(const char *name, int errnum)
{
	if (errnum == ESRCH)
		return mp_error(errnum, "'%s' was killed before it could be measured", name);
	return mp_error(errnum, "cannot run '%s': %m; check its %s", name,
			errnum == ENOENT ? "name and PATH" : "permissions and format");
}

/* The dynamic linker runs in both copies. Its messages and its audit libraries must not repeat. */
static void silence_preview(void)
{
	int fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	for (int standard = STDIN_FILENO; standard <= STDERR_FILENO; standard++)
		dup2(fd, standard);
	unsetenv("LD_AUDIT");
	unsetenv("LD_DEBUG");
}

static int fork_and_hold(struct mp_program *program, char **argv, sighandler_t inherited)
{
	auto_buf struct buf path = {};
	int ends[2], pid, errnum = program_find(&path, argv[0]);
	void *shared;

	/* A wrong name is the likeliest failure, and should come before any output is opened. */
	if (errnum)
		return exec_error(argv[0], errnum);
	shared = mmap(NULL, sizeof(u64), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return -ENOMEM;
	program->inherited_peak_bytes = shared;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return mp_error(errno, "cannot start %s: %m", argv[0]);
	pid = fork();
	errnum = errno;
	if (pid == 0) {
		signal(SIGCHLD, inherited);
		close(ends[0]);
		if (program->is_preview)
			silence_preview();
		await_release(program, ends[1], buf_string(&path), argv);
	}
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return mp_error(errnum, "cannot start %s: %m", argv[0]);
	}
	program->name = argv[0];
	program->pid = pid;
	program->channel = ends[0];
	program->argv = argv;
	return 0;
}

int program_fork(struct mp_program *program, char **argv)
{
	/* If SIGCHLD were ignored, the kernel would discard the exit status. */
	return fork_and_hold(program, argv, signal(SIGCHLD, SIG_DFL)) ?:
		       witness_start(&program->witness, argv);
}

int program_fork_preview(struct mp_program *program)
{
	program->preview = calloc(1, sizeof(*program->preview));
	if (!program->preview)
		return -ENOMEM;
	program->preview->is_preview = true;
	return fork_and_hold(program->preview, program->argv, SIG_DFL);
}

void program_end_preview(struct mp_program *program)
{
	if (program->preview)
		program_fini(program->preview);
	free(take(program->preview));
}

int program_end_setup(struct mp_program *program)
{
	if (!program->preview)
		return 0;
	program_end_preview(program);
	return program_load(program);
}

int mp_program_pid(const struct mp_program *program)
{
	return program->pid;
}

const char *mp_program_name(const struct mp_program *program)
{
	return program->name;
}

bool mp_program_awaits_exec(const struct mp_program *program)
{
	return program->pid && program->channel >= 0 && !program->is_loaded;
}

int program_exec_failure(const struct mp_program *program)
{
	int errnum = 0;

	/* A successful exec closes the other end. */
	if (TEMP_FAILURE_RETRY(read(program->channel, &errnum, sizeof(errnum))) < 0)
		errnum = errno;
	return errnum ? exec_error(program->name, errnum) : 0;
}

bool mp_program_keep_traced(struct mp_program *program, long ptrace_options)
{
	if (program->ptrace_options)
		return false;
	program->ptrace_options = ptrace_options;
	return true;
}

static bool resume_loaded(const struct mp_program *program)
{
	if (!program->ptrace_options)
		return !ptrace(PTRACE_DETACH, program->pid, 0, 0);
	return !ptrace(PTRACE_SETOPTIONS, program->pid, 0, program->ptrace_options) &&
	       !ptrace(PTRACE_CONT, program->pid, 0, 0);
}

int program_release(struct mp_program *program)
{
	int err;

	if (program->is_loaded ? !resume_loaded(program) :
				 send(program->channel, "", 1, MSG_NOSIGNAL) < 0)
		return exec_error(program->name, errno);
	err = program_exec_failure(program);
	if (!err)
		close_fd(&program->channel);
	return err;
}

static int instruct(const struct mp_program *program, const char *message)
{
	if (!mp_program_awaits_exec(program))
		return mp_error(EALREADY, "the environment of PROGRAM can be set only in setup()");
	return send(program->channel, message, strlen(message), MSG_NOSIGNAL) < 0 ?
		       exec_error(program->name, errno) :
		       0;
}

const char *mp_program_environment(const struct mp_program *program, const char *name)
{
	const char *value = getenv(name);

	vec_for_each(entry, &program->environment) {
		if (starts_with(*entry, name) && (*entry)[strlen(name)] == '=')
			value = *entry + strlen(name) + 1;
	}
	return value;
}

int mp_program_set_environment(struct mp_program *program, const char *name, const char *value)
{
	string_vec *entries = &program->environment;

	return strings_addf(entries, "%s=%s", name, value) ?:
		       instruct(program, entries->items[entries->nr - 1]);
}

int program_send_output_to_stderr(struct mp_program *program)
{
	return program->pid ? instruct(program, USE_STDERR) : 0;
}

bool mp_program_has_exited(const struct mp_program *program)
{
	siginfo_t info = {};

	/* A tracer is told of stops, whatever it asks for. */
	return waitid(P_PID, program->pid, &info, WEXITED | WNOHANG | WNOWAIT) ||
	       (info.si_pid && info.si_code != CLD_TRAPPED);
}

bool mp_program_read_outcome(const struct mp_program *program, struct mp_program_outcome *outcome)
{
	struct proc_stat stat;
	struct rusage usage;
	siginfo_t info = {};
	u64 peak_bytes;

	/* The C library's waitid() has no place for the usage. */
	if (!program_is_released(program) ||
	    syscall(SYS_waitid, P_PID, program->pid, &info, WEXITED | WNOHANG | WNOWAIT, &usage) ||
	    !info.si_pid || info.si_code == CLD_TRAPPED)
		return false;
	peak_bytes = usage.ru_maxrss * UINT64_C(1024);
	*outcome = (struct mp_program_outcome){
		.wait_status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) :
							    W_EXITCODE(0, info.si_status),
		.peak_bytes =
			peak_bytes - MIN(peak_bytes, EXEC_BYTES) > *program->inherited_peak_bytes ?
				peak_bytes :
				MP_MISSING,
		.has_waited_for_children =
			proc_read_stat(&stat, program->pid, 0) || stat.child_minor_faults,
	};
	return true;
}

static int reap(struct mp_program *program)
{
	int status = 0;

	TEMP_FAILURE_RETRY(waitpid(program->pid, &status, 0));
	program->pid = 0;
	return status;
}

int program_end(struct mp_program *program)
{
	bool has_run = program->channel < 0;
	int status;

	if (!program->pid)
		return 0;
	if (program->is_loaded && !has_run)
		kill(program->pid, SIGKILL);
	close_fd(&program->channel);
	status = reap(program);
	/* Like a shell, report a fatal signal unless it is from Ctrl-C or a closed pipe. */
	if (has_run && WIFSIGNALED(status) && WTERMSIG(status) != SIGINT &&
	    WTERMSIG(status) != SIGPIPE)
		mp_note("%s was killed by signal %d (%s)", program->name, WTERMSIG(status),
			strsignal(WTERMSIG(status)));
	return exit_status_of(status);
}

void program_fini(struct mp_program *program)
{
	program_end_preview(program);
	strings_fini(&program->environment);
	witness_stop(&program->witness);
	program_end(program);
	if (program->inherited_peak_bytes)
		munmap(take(program->inherited_peak_bytes), sizeof(u64));
}

void program_terminate(struct mp_program *program, const char *reason)
{
	kill(program->pid, SIGTERM);
	kill(program->pid, SIGCONT);
	mp_note("%s, so %s (pid %d) was terminated with SIGTERM", reason, program->name,
		program->pid);
	for (int waited_ms = 0; !mp_program_has_exited(program); waited_ms += POLL_MS) {
		/* The program may be saving its data, so it never gets SIGKILL. */
		if (waited_ms == PATIENCE_MS) {
			mp_note("waiting for %s (pid %d) to end after SIGTERM", program->name,
				program->pid);
			break;
		}
		usleep(POLL_MS * 1000);
	}
	reap(program);
}
