// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/lib/base/format.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/base/util.h"

enum {
	MAX_HOLES_BYTES = 16 << 20,
	MAX_GROUPS = 1024,
	NOBODY = 65534, /* a user and a group */
};

/* A terabyte of holes costs its maker nothing. Compression alone also saves blocks. */
static bool is_hollow(int fd, const struct stat *status)
{
	return status->st_size > MAX_HOLES_BYTES + status->st_blocks * 512 * 16 &&
	       (lseek(fd, 0, SEEK_HOLE) < status->st_size || lseek(fd, 0, SEEK_SET));
}

int reopen_regular_file(int handle)
{
	struct stat status;
	int fd = -1;

	if (handle < 0 || fstat(handle, &status))
		return -1;
	/* The endless files of /proc and tracefs have the size 0. */
	if (S_ISREG(status.st_mode) && status.st_size)
		fd = open(TEXTF("/proc/self/fd/%d", handle), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	else
		errno = ENOEXEC;
	if (fd >= 0 && is_hollow(fd, &status)) {
		close_fd(&fd);
		errno = EFBIG;
	}
	return fd;
}

int open_regular_file(const char *path, int path_flags)
{
	auto_close int handle = open(path, O_PATH | O_CLOEXEC | path_flags);

	return reopen_regular_file(handle);
}

struct identity {
	uid_t user;
	gid_t group, groups[MAX_GROUPS];
	int nr_groups;
};

/* For this thread alone, which libc's setgroups() is not. */
static bool assume(const struct identity *identity)
{
	setfsuid(identity->user);
	setfsgid(identity->group);
	return !syscall(SYS_setgroups, identity->nr_groups, identity->groups) &&
	       (uid_t)setfsuid(-1) == identity->user && (gid_t)setfsgid(-1) == identity->group;
}

int open_regular_file_as(const char *path, uid_t user)
{
	struct identity theirs = { user == UNKNOWN_USER ? NOBODY : user, NOBODY };
	struct identity ours = { geteuid(), getegid() };
	int fd = -1, errnum, dumpable = prctl(PR_GET_DUMPABLE);
	const struct passwd *account;

	if (ours.user || !user)
		return open_regular_file(path, 0);
	ours.nr_groups = getgroups(MAX_GROUPS, ours.groups);
	account = getpwuid(theirs.user);
	if (account) {
		theirs.group = account->pw_gid;
		theirs.nr_groups = MAX_GROUPS;
		getgrouplist(account->pw_name, theirs.group, theirs.groups, &theirs.nr_groups);
	}
	if (ours.nr_groups >= 0 && assume(&theirs))
		fd = open_regular_file(path, 0);
	errnum = errno;
	assume(&ours);
	prctl(PR_SET_DUMPABLE, dumpable); /* a change of user clears it */
	errno = errnum;
	return fd;
}

int copy_into_memory(int fd)
{
	off_t at = 0, limit = sysconf(_SC_PHYS_PAGES) / 4 * getpagesize();
	struct stat status;
	ssize_t size = 0;
	int copy;

	if (fstat(fd, &status) || status.st_size > limit) {
		errno = EFBIG;
		return -1;
	}
	copy = memfd_create("copied file", MFD_CLOEXEC);
	while (copy >= 0 && (size = sendfile(copy, fd, &at, status.st_size - at)) > 0)
		;
	if (size < 0 || lseek(copy, 0, SEEK_SET))
		close_fd(&copy);
	return copy;
}
