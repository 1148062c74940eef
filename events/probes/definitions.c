// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <tracefs.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "events/probes/definitions.h"
#include "events/tracepoints/tracepoint.h"

enum {
	/* Calls that may be in a return-probed kernel function at once. By default, ten or so. */
	MAX_ACTIVE_CALLS = 2048,
	/* The kernel takes a while to close each event of a killed run. */
	JANITOR_TRIES = 3000,
	JANITOR_PAUSE_MS = 100,
};

static const char *file_of(bool in_kernel)
{
	return in_kernel ? "kprobe_events" : "uprobe_events";
}

/* Never with O_TRUNC, which removes every tracer's probes. */
static int append(const char *tracefs, bool in_kernel, const char *line)
{
	auto_close int fd =
		open(TEXTF("%s/%s", tracefs, file_of(in_kernel)), O_WRONLY | O_APPEND | O_CLOEXEC);

	return fd < 0 ? -errno : file_write_all(fd, line, strlen(line));
}

int definitions_check(bool in_kernel)
{
	const char *tracefs;
	int err = tracefs_find(&tracefs);

	if (err && !geteuid())
		return err;
	err = err ? -EACCES : append(tracefs, in_kernel, "");
	if (err == -EACCES && geteuid())
		return mp_error(EACCES, "only root can define probes; run as root");
	if (err == -ENOENT)
		return mp_error(ENOENT, "probes need a kernel with CONFIG_%cPROBE_EVENTS",
				in_kernel ? 'K' : 'U');
	if (err)
		return mp_error(
			-err,
			"cannot write to %s/%s: %m; probes need a writable tracefs, and a kernel that is not in lockdown mode",
			tracefs, file_of(in_kernel));
	return 0;
}

/*
 * A live run holds a lock on the byte of tracefs's README that its id names. Unlike a process id,
 * that means the same in every namespace, and it ends with the run.
 */
static struct flock byte_of(u64 id, short type)
{
	return (struct flock){ .l_type = type, .l_start = (off_t)id, .l_len = 1 };
}

static bool is_own(const struct definitions *definitions, u64 id)
{
	return id == definitions->id;
}

static bool is_dead(const struct definitions *definitions, u64 id)
{
	struct flock lock = byte_of(id, F_WRLCK);

	return !fcntl(definitions->lock, F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK;
}

/* Returns the number of probes that are still in use, and so stay. */
static int remove_where(const struct definitions *definitions,
			bool (*is_chosen)(const struct definitions *definitions, u64 id))
{
	int busy = 0;

	for (int in_kernel = 0; in_kernel < 2; in_kernel++) {
		auto_buf struct buf text = {};
		char *rest, *line, id[17], number[17];

		file_read(&text, "%s/%s", definitions->tracefs, file_of(in_kernel));
		rest = text.size ? (char *)buf_string(&text) : NULL;
		while ((line = strsep(&rest, "\n"))) {
			if (sscanf(line, "%*[^:]:" DEFINITIONS_PREFIX "%16[0-9a-f]/e%16[0-9]", id,
				   number) != 2 ||
			    strlen(id) != 16 || !is_chosen(definitions, strtoull(id, NULL, 16)))
				continue;
			busy += append(definitions->tracefs, in_kernel,
				       TEXTF("-:" DEFINITIONS_PREFIX "%s/e%s\n", id, number)) ==
				-EBUSY;
		}
	}
	return busy;
}

static void __attribute__((noreturn))
be_janitor(const struct definitions *definitions, int lifeline)
{
	sigset_t all;
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	/* Under another name, it outlives a killall. */
	prctl(PR_SET_NAME, "probe-janitor");
	dup2(lifeline, STDIN_FILENO);
	closefrom(STDIN_FILENO + 1);
	/* A byte tells the janitor to exit. If the stream ends without a byte, memprof has died. */
	send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
	if (read(STDIN_FILENO, &byte, 1) != 1) {
		for (int i = 0; i < JANITOR_TRIES && remove_where(definitions, is_own); i++)
			usleep(JANITOR_PAUSE_MS * 1000);
	}
	_exit(0);
}

static int start_janitor(struct definitions *definitions)
{
	int ends[2], pid, errnum;
	char ready;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return -errno;
	pid = fork();
	errnum = errno;
	if (pid == 0)
		be_janitor(definitions, ends[1]);
	close(ends[1]);
	if (pid < 0) {
		close(ends[0]);
		return -errnum;
	}
	definitions->janitor = pid;
	definitions->lifeline = ends[0];
	/*
	 * Until the janitor has left memprof's process group, a signal to that group would kill it
	 * too.
	 */
	TEMP_FAILURE_RETRY(read(ends[0], &ready, 1));
	return 0;
}

static int begin(struct definitions *definitions)
{
	struct flock lock;
	int err = tracefs_find(&definitions->tracefs);

	if (err)
		return err;
	if (getrandom(&definitions->id, sizeof(definitions->id), 0) < 0)
		return -errno;
	definitions->id >>= 2;
	snprintf(definitions->group, sizeof(definitions->group), DEFINITIONS_PREFIX "%016" PRIx64,
		 definitions->id);
	lock = byte_of(definitions->id, F_RDLCK);
	definitions->lock = open(TEXTF("%s/README", definitions->tracefs), O_RDONLY | O_CLOEXEC);
	err = definitions->lock < 0 || fcntl(definitions->lock, F_OFD_SETLK, &lock) ?
		      -errno :
		      start_janitor(definitions);
	if (err) {
		close_fd(&definitions->lock);
		return mp_error(-err,
				"cannot start the process that removes the probes at exit: %m");
	}
	remove_where(definitions, is_dead);
	return 0;
}

/* The log is shared with other tracers, so the entry must quote our command. */
static int refusal(int err, const char *event)
{
	/* Ubuntu 22.04's libtracefs has no tracefs_error_last(). */
	auto_free char *log = tracefs_instance_file_read(NULL, "error_log", NULL);
	const char *reason = NULL;

	for (const char *at = log; at && (at = strstr(at, " error: "));)
		reason = at += strlen(" error: ");
	if (!reason || !strstr(reason, event))
		return mp_error(-err, "the kernel refuses the probe: %m");
	return mp_error(-err, "the kernel refuses the probe: %.*s", (int)strcspn(reason, "\n"),
			reason);
}

int definitions_add(struct definitions *definitions, bool in_kernel, bool on_return, size_t number,
		    const char *site)
{
	auto_buf struct buf line = {};
	char event[64];
	int err = definitions->janitor ? 0 : begin(definitions);

	if (err)
		return err;
	snprintf(event, sizeof(event), ":%s/e%zu ", definitions->group, number);
	buf_putc(&line, on_return ? 'r' : 'p');
	if (on_return && in_kernel)
		buf_put_decimal(&line, MAX_ACTIVE_CALLS, 0);
	buf_printf(&line, "%s%s\n", event, site);
	err = line.failed ? -ENOMEM : append(definitions->tracefs, in_kernel, buf_string(&line));
	return err ? refusal(err, event) : 0;
}

void definitions_fini(struct definitions *definitions)
{
	if (!definitions->janitor)
		return;
	if (remove_where(definitions, is_own))
		mp_note("another tracer is using the probes in %s/events/%s; a later run will remove them",
			definitions->tracefs, definitions->group);
	send(definitions->lifeline, "", 1, MSG_NOSIGNAL);
	close(definitions->lifeline);
	close(definitions->lock);
	TEMP_FAILURE_RETRY(waitpid(definitions->janitor, NULL, 0));
}
