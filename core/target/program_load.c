// SPDX-License-Identifier: GPL-2.0-only
/* Runs a held PROGRAM under ptrace, as far as the dynamic linker's report that all is mapped. */
#include <link.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "core/lib/base/error.h"
#include "core/lib/base/file.h"
#include "core/lib/proc/pidfd.h"
#include "core/lib/proc/procfs.h"
#include "core/lib/symbols/exports.h"
#include "core/lib/symbols/mapped_file.h"
#include "core/target/program.h"

#ifdef __x86_64__
#define TRAP_CODE UINT64_C(0xcc)
#define TRAP_MASK UINT64_C(0xff)
#define TRAP_ADVANCE 1
#define PROGRAM_COUNTER rip
#else
#define TRAP_CODE UINT64_C(0xd4200000)
#define TRAP_MASK UINT64_C(0xffffffff)
#define TRAP_ADVANCE 0
#define PROGRAM_COUNTER pc
#endif

/* Addresses in the program, or 0. */
struct linker {
	int pid;
	u64 base;
	u64 hook;  /* the function that it calls around each change, for debuggers */
	u64 state; /* where it says which side of the change that is */
};

static int trace_error(const struct mp_program *program)
{
	return mp_error(
		errno,
		"cannot pause %s at its start: ptrace: %m; allow ptrace (sysctl kernel.yama.ptrace_scope), or start the program yourself and use -p",
		program->name);
}

/* Signals that are not the tracer's own go on to the program. */
static int await_trap(struct mp_program *program, enum __ptrace_request resume)
{
	int status;

	while (TEMP_FAILURE_RETRY(waitpid(program->pid, &status, 0)) > 0) {
		if (!WIFSTOPPED(status)) {
			program->pid = 0;
			return program_exec_failure(program) ?:
							       mp_error(ENOEXEC,
									"%s ended with status %d while it was being loaded",
									program->name, exit_status_of(status));
		}
		if (WSTOPSIG(status) == SIGTRAP)
			return 0;
		if (ptrace(resume, program->pid, 0, (long)(status >> 16 ? 0 : WSTOPSIG(status))))
			break;
	}
	return trace_error(program);
}

static int resume(struct mp_program *program, enum __ptrace_request how)
{
	return ptrace(how, program->pid, 0, 0) ? trace_error(program) : await_trap(program, how);
}

static int run_to(struct mp_program *program, u64 address)
{
	struct user_regs_struct registers;
	struct iovec room = { &registers, sizeof(registers) };
	int pid = program->pid, err;
	u64 code;

	errno = 0;
	code = ptrace(PTRACE_PEEKTEXT, pid, address, 0);
	if (errno || ptrace(PTRACE_POKETEXT, pid, address, (code & ~TRAP_MASK) | TRAP_CODE))
		return trace_error(program);
	err = resume(program, PTRACE_CONT);
	if (err)
		return err;
	if (ptrace(PTRACE_POKETEXT, pid, address, code) ||
	    ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &room))
		return trace_error(program);
	registers.PROGRAM_COUNTER -= TRAP_ADVANCE;
	return ptrace(PTRACE_SETREGSET, pid, (long)NT_PRSTATUS, &room) ? trace_error(program) : 0;
}

static int inspect_linker(void *context, const struct mp_mapping *mapping)
{
	struct linker *linker = context;
	auto_close int fd = -1;
	GElf_Sym symbol;
	Elf *elf;

	if (mapping->start != linker->base)
		return 0;
	fd = mapped_file_open(mapping, &(struct mapping_origin){ .tid = linker->pid }, NULL);
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_find_export(elf, "_dl_debug_state", &symbol))
		linker->hook = linker->base + symbol.st_value;
	if (elf_find_export(elf, "_r_debug", &symbol))
		linker->state = linker->base + symbol.st_value + offsetof(struct r_debug, r_state);
	elf_end(elf);
	return 0;
}

/* glibc calls the hook before and after it maps the libraries, and musl only after. */
static int await_libraries(struct mp_program *program, const struct linker *linker)
{
	for (bool has_begun = false;;) {
		int err = run_to(program, linker->hook), state;

		if (err || !linker->state)
			return err;
		state = (int)ptrace(PTRACE_PEEKDATA, program->pid, linker->state, 0);
		if (has_begun && state == RT_CONSISTENT)
			return 0;
		has_begun |= state == RT_ADD;
		err = resume(program, PTRACE_SINGLESTEP);
		if (err)
			return err;
	}
}

static int run_linker(struct mp_program *program)
{
	struct linker linker = { program->pid, proc_auxiliary_value(program->pid, AT_BASE) };

	/* The program is static, or is a 32-bit program whose auxiliary vector is misread. */
	if (!linker.base || proc_auxiliary_value(program->pid, AT_PHENT) != sizeof(Elf64_Phdr))
		return 0;
	proc_for_each_mapping(program->pid, inspect_linker, &linker);
	if (linker.hook)
		return await_libraries(program, &linker);
	/* The next known place to stop is after the constructors, which must not run twice. */
	if (program->is_preview)
		return 0;
	mp_note("the dynamic linker of %s has no _dl_debug_state, so the constructors of the program's libraries are not measured",
		program->name);
	return run_to(program, proc_auxiliary_value(program->pid, AT_ENTRY));
}

/* The number in the given column of a line of /proc/PID/status. */
static u64 status_number(struct buf *status, const char *key, int column, int base)
{
	char *text = strstr(buf_string(status), key);
	u64 number = 0;

	if (!text)
		return 0;
	text += strlen(key);
	for (int i = 0; i <= column; i++)
		number = strtoull(text, &text, base);
	return number;
}

static u64 file_capabilities(const char *path)
{
	struct vfs_ns_cap_data stored = {};

	/* Capabilities with a root id are for another user namespace. */
	if (getxattr(path, "security.capability", &stored, sizeof(stored)) < 0 || stored.rootid)
		return 0;
	return (u64)le32toh(stored.data[1].permitted) << 32 | le32toh(stored.data[0].permitted);
}

/* What its file would have granted it, had the tracer been absent or privileged; or NULL. */
static const char *lost_privilege(int pid)
{
	auto_buf struct buf status = {};
	struct statvfs mount;
	struct stat file;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (stat(path, &file) || statvfs(path, &mount) || (mount.f_flag & ST_NOSUID) ||
	    prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) > 0 ||
	    file_read(&status, "/proc/%d/status", pid))
		return NULL;
	if ((file.st_mode & S_ISUID) && status_number(&status, "\nUid:", 1, 10) != file.st_uid)
		return "is setuid";
	if ((file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) &&
	    status_number(&status, "\nGid:", 1, 10) != file.st_gid)
		return "is setgid";
	if (file_capabilities(path) & status_number(&status, "\nCapBnd:", 0, 16) &
	    ~status_number(&status, "\nCapPrm:", 0, 16))
		return "has file capabilities";
	return NULL;
}

int program_load(struct mp_program *program)
{
	const char *lost;
	int err;

	/* If memprof dies, the kernel kills it: nothing of its own has run yet. */
	if (ptrace(PTRACE_SEIZE, program->pid, 0, (long)(PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL)))
		return trace_error(program);
	program->is_loaded = true;
	send(program->channel, "", 1, MSG_NOSIGNAL);
	err = await_trap(program, PTRACE_CONT);
	lost = err ? NULL : lost_privilege(program->pid);
	if (lost)
		return mp_error(
			EPERM,
			"%s %s, and would lose that privilege if an ordinary user paused it with ptrace; run memprof as root, or start the program yourself and attach as root with -p",
			program->name, lost);
	return err ?: run_linker(program);
}

static int load_preview(struct mp_program *program)
{
	int err = program_fork_preview(program);

	if (err || !program_load(program->preview))
		return err;
	/* The copy is silent, so the real program must show the dynamic linker's reason. */
	error_clear();
	program_end_preview(program);
	return program_load(program);
}

int mp_program_load(struct mp_program *program, int *preview_pid)
{
	int err = mp_program_awaits_exec(program) && !program->preview ? load_preview(program) : 0;

	*preview_pid = (program->preview ?: program)->pid;
	return err;
}
