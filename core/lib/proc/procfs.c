// SPDX-License-Identifier: GPL-2.0-only
#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/lib/base/file.h"
#include "core/lib/base/format.h"
#include "core/lib/proc/procfs.h"

#define PF_SIGNALED 0x00000400
#define PF_KTHREAD 0x00200000
#define INITIAL_PID_NAMESPACE_INODE 0xeffffffcU
#define INITIAL_CGROUP_NAMESPACE_INODE 0xeffffffbU

int proc_check(void)
{
	char link[32] = "";

	if (readlink("/proc/self", link, sizeof(link) - 1) > 0 &&
	    strtol(link, NULL, 10) == getpid())
		return 0;
	return mp_error(
		ENOENT,
		"/proc belongs to another PID namespace; run 'mount -t proc proc /proc', or run unshare with --mount-proc");
}

/* A kernel that lacks a kind of namespace has only the initial one. */
static bool is_in_namespace(const char *path, ino_t inode)
{
	struct stat namespace;

	return stat(path, &namespace) || namespace.st_ino == inode;
}

bool proc_in_initial_pid_namespace(void)
{
	return is_in_namespace("/proc/self/ns/pid", INITIAL_PID_NAMESPACE_INODE);
}

bool proc_in_initial_cgroup_namespace(void)
{
	return is_in_namespace("/proc/self/ns/cgroup", INITIAL_CGROUP_NAMESPACE_INODE);
}

static int list_numbers(int_vec *numbers, const char *path)
{
	DIR *folder = opendir(path);
	struct dirent *entry;
	int err = 0;

	if (!folder)
		return -errno;
	while (!err && (entry = readdir(folder))) {
		char *end;
		long number = strtol(entry->d_name, &end, 10);

		if (!*end)
			err = vec_push(numbers, (int)number);
	}
	closedir(folder);
	return err;
}

int proc_list_processes(int_vec *pids)
{
	return list_numbers(pids, "/proc");
}

int proc_list_threads(int_vec *tids, int pid)
{
	return list_numbers(tids, TEXTF("/proc/%d/task", pid));
}

static int search_for_children(int_vec *pids, int pid)
{
	auto_ints int_vec all = {};
	struct proc_stat stat;
	int err = proc_list_processes(&all);

	vec_for_each(other, &all) {
		if (!err && !proc_read_stat(&stat, *other, 0) && stat.parent_pid == pid)
			err = vec_push(pids, *other);
	}
	return err;
}

int proc_list_children(int_vec *pids, int pid)
{
	auto_buf struct buf text = {};
	auto_ints int_vec tids = {};
	int err, child;

	/* It takes CONFIG_PROC_CHILDREN. */
	if (access("/proc/thread-self/children", F_OK))
		return search_for_children(pids, pid);
	err = proc_list_threads(&tids, pid);
	vec_for_each(tid, &tids) {
		char *at = file_read(&text, "/proc/%d/task/%d/children", pid, *tid) ?
				   "" :
				   (char *)buf_string(&text);

		while (!err && (child = (int)strtol(at, &at, 10)))
			err = vec_push(pids, child);
	}
	return err;
}

int proc_parse_stat(struct proc_stat *stat, const char *text)
{
	/* The numbers of the fields in proc(5). */
	enum {
		PPID = 4,
		FLAGS = 9,
		MINFLT,
		CMINFLT,
		MAJFLT,
		CMAJFLT,
		THREADS = 20,
		START = 22,
		START_BRK = 47,
		EXIT_CODE = 52
	};
	/* The name may hold anything, parentheses and spaces too, but nothing after it does. */
	const char *open = strchr(text, '('), *close = strrchr(text, ')');
	u64 fields[EXIT_CODE + 1];
	char *at;

	if (!open || !close || close < open || strlen(close) < 4)
		return -EBADMSG;
	at = (char *)close + 3;
	for (int i = PPID; i <= EXIT_CODE; i++)
		fields[i] = strtoull(at, &at, 10);

	*stat = (struct proc_stat){
		.state = close[2],
		.parent_pid = (int)fields[PPID],
		.nr_threads = (int)fields[THREADS],
		.kernel_thread = fields[FLAGS] & PF_KTHREAD,
		.was_killed = fields[FLAGS] & PF_SIGNALED,
		.start_ticks = fields[START],
		.wait_status = (int)fields[EXIT_CODE],
		.minor_faults = fields[MINFLT],
		.major_faults = fields[MAJFLT],
		.child_minor_faults = fields[CMINFLT],
		.child_major_faults = fields[CMAJFLT],
		.heap_start = fields[START_BRK],
	};
	memcpy(stat->comm, open + 1, MIN(close - open - 1, MP_COMM_SIZE - 1));
	return 0;
}

static int read_stat(struct proc_stat *stat, int pid, int tid)
{
	auto_buf struct buf text = {};
	int err = tid ? file_read(&text, "/proc/%d/task/%d/stat", pid, tid) :
			file_read(&text, "/proc/%d/stat", pid);

	return err ?: proc_parse_stat(stat, buf_string(&text));
}

int proc_read_stat(struct proc_stat *stat, int pid, int tid)
{
	int err = read_stat(stat, pid, tid);

	/* The task was freed meanwhile. If a thread has called execve(), that one now has the id.
	 */
	return err || stat->nr_threads ? err : read_stat(stat, pid, tid);
}

bool proc_stat_has_ended(const struct proc_stat *stat, bool of_thread)
{
	return (stat->state == 'Z' || stat->state == 'X') && (of_thread || stat->nr_threads <= 1);
}

bool proc_has_ended(int pid, int tid)
{
	struct proc_stat stat;

	return proc_read_stat(&stat, pid, tid ?: pid) || proc_stat_has_ended(&stat, tid);
}

bool proc_has_memory(int pid)
{
	auto_buf struct buf status = {};

	return !file_read(&status, "/proc/%d/status", pid) &&
	       proc_value(&status, "VmSize") != MP_MISSING;
}

u64 proc_auxiliary_value(int pid, u64 type)
{
	auto_buf struct buf text = {};
	const Elf64_auxv_t *entries;

	file_read(&text, "/proc/%d/auxv", pid);
	entries = (const void *)text.data;
	for (size_t i = 0; i < text.size / sizeof(*entries); i++) {
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	}
	return 0;
}

int proc_live_thread(int pid)
{
	auto_ints int_vec tids = {};

	proc_list_threads(&tids, pid);
	vec_for_each(tid, &tids) {
		if (!proc_has_ended(pid, *tid))
			return *tid;
	}
	return pid;
}

bool proc_is_foreign(int pid)
{
	struct stat folder;

	return geteuid() && !stat(TEXTF("/proc/%d", pid), &folder) &&
	       (folder.st_uid != geteuid() || folder.st_gid != getegid());
}

u64 proc_ticks_now(void)
{
	return clock_ns(CLOCK_BOOTTIME) / (NS_PER_SEC / sysconf(_SC_CLK_TCK));
}

u64 proc_value(struct buf *text, const char *key)
{
	char line_start[64];
	const char *found;
	char *end;
	u64 value;

	snprintf(line_start, sizeof(line_start), "\n%s:", key);
	found = strstr(buf_string(text), line_start);
	if (!found)
		return MP_MISSING;
	value = strtoull(found + strlen(line_start), &end, 10);
	return starts_with(end, " kB") ? value * 1024 : value;
}

int proc_process_of(int tid)
{
	auto_buf struct buf status = {};

	return file_read(&status, "/proc/%d/status", tid) ?: (int)proc_value(&status, "Tgid");
}

/* "start-end rwxp offset major:minor inode   path" */
static bool parse_mapping(struct mp_mapping *mapping, char *at)
{
	*mapping = (struct mp_mapping){};
	mapping->start = strtoull(at, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < sizeof(" rwxp"))
		return false;
	mapping->prot = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
			(at[3] == 'x' ? PROT_EXEC : 0);
	mapping->shared = at[4] == 's';
	mapping->offset = strtoull(at + 5, &at, 16);
	mapping->major = strtoul(at, &at, 16);
	if (*at != ':')
		return false;
	mapping->minor = strtoul(at + 1, &at, 16);
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");
	/* The name that perf records give to anonymous memory. */
	mapping->path = *at ? at : "//anon";
	return true;
}

int proc_for_each_mapping(int pid, int (*visit)(void *context, const struct mp_mapping *mapping),
			  void *context)
{
	auto_buf struct buf text = {};
	int err = file_read(&text, "/proc/%d/maps", pid);
	struct mp_mapping mapping;
	char *rest, *line;

	if (err)
		return err == -ENOMEM ? err : 0;
	rest = (char *)buf_string(&text);
	while (!err && (line = strsep(&rest, "\n"))) {
		if (parse_mapping(&mapping, line))
			err = visit(context, &mapping);
	}
	return err;
}

static void add_size(u64 *sum, const char *line, const char *key)
{
	if (starts_with(line, key))
		*sum += strtoull(strchrnul(line, ' '), NULL, 10) * 1024;
}

/*
 * One read() holds the process's mmap_lock for as many mappings as fill the buffer. With less than
 * one entry's size, the process can take the lock between any two.
 */
static int read_smaps(struct buf *text, int tid)
{
	enum {
		PIECE_SIZE = 640
	};
	auto_close int fd = open(TEXTF("/proc/%d/smaps", tid), O_RDONLY | O_CLOEXEC);
	ssize_t size = 1;

	while (fd >= 0 && size > 0) {
		if (!buf_reserve(text, PIECE_SIZE))
			return -ENOMEM;
		size = TEMP_FAILURE_RETRY(read(fd, text->data + text->size, PIECE_SIZE));
		text->size += MAX(size, 0);
	}
	return size ? -errno : 0;
}

int proc_for_each_area(int tid, int (*visit)(void *context, const struct proc_area *area),
		       void *context)
{
	auto_buf struct buf text = {};
	int err = read_smaps(&text, tid);
	char *line, *rest = (char *)buf_string(&text);
	struct proc_area area = {};

	while (!err && (line = strsep(&rest, "\n"))) {
		if (isxdigit((u8)*line) && !isupper((u8)*line)) {
			area = (struct proc_area){};
			err = parse_mapping(&area.mapping, line) ? 0 : -EBADMSG;
			if (!err && strcmp(area.mapping.path, "//anon") == 0)
				area.mapping.path = "";
		} else if (starts_with(line, "VmFlags:")) {
			area.reserves_no_swap = strstr(line, " nr");
			area.is_device = strstr(line, " io") || strstr(line, " pf");
			err = visit(context, &area);
		} else {
			add_size(&area.resident, line, "Rss:");
			add_size(&area.anonymous, line, "Anonymous:");
			add_size(&area.shared, line, "Shared_");
			add_size(&area.swapped, line, "Swap:");
			add_size(&area.proportional, line, "Pss:");
			add_size(&area.referenced, line, "Referenced:");
			add_size(&area.lazy_free, line, "LazyFree:");
			add_size(&area.transparent_huge, line, "AnonHugePages:");
			add_size(&area.transparent_huge, line, "ShmemPmdMapped:");
			add_size(&area.transparent_huge, line, "FilePmdMapped:");
			add_size(&area.huge_tlb, line, "Shared_Hugetlb:");
			add_size(&area.huge_tlb, line, "Private_Hugetlb:");
		}
	}
	return err;
}

size_t proc_count_own_descriptors(void)
{
	auto_ints int_vec fds = {};

	list_numbers(&fds, "/proc/self/fd");
	return fds.nr;
}
