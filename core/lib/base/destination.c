// SPDX-License-Identifier: GPL-2.0-only
#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <memprof/error.h>

#include "core/lib/base/destination.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/base/users.h"

enum {
	MAX_LINKS = 40,
	PROC_ROOT_INODE = 1,
};

static bool others_can_write(const struct stat *folder)
{
	return !user_is_trusted(folder->st_uid) || folder->st_mode & (S_IWGRP | S_IWOTH);
}

static int failure(const struct destination *to, int errnum)
{
	return mp_error(errnum, "cannot write to '%s': %m; choose another path", to->path);
}

static bool is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether another user may have planted @found, which is what @to names now. */
static int check(const struct destination *to, const struct stat *found, bool may_block)
{
	const char *kind = NULL;
	struct stat folder;

	if (fstat(to->folder, &folder))
		return failure(to, errno);
	if (S_ISDIR(found->st_mode) || (to->is_descriptor && is_same(found, &to->status)))
		return 0;
	if (found->st_nlink > 1 && others_can_write(&folder))
		return mp_error(
			EACCES,
			"cannot write to '%s': '%s' is a hard link in a folder where another user could have created it; remove the link, or choose another path",
			to->path, to->name);
	if (S_ISLNK(found->st_mode))
		kind = "symbolic link";
	else if (S_ISFIFO(found->st_mode) && may_block)
		kind = "FIFO";
	else if (folder.st_mode & S_ISVTX && folder.st_uid != found->st_uid)
		kind = "file";
	if (!kind || user_is_trusted(found->st_uid))
		return 0;
	return mp_error(
		EACCES,
		"cannot write to '%s': '%s' is a %s that belongs to another user (uid %u); %s",
		to->path, to->name, kind, found->st_uid,
		S_ISLNK(found->st_mode) ? "if you trust the link, give the path that it points to" :
					  "remove it, or choose another path");
}

/* Opens the entry itself, so that what is examined is what is used. */
static int open_entry(struct destination *to, int flags)
{
	int entry = openat(to->folder, to->name, O_PATH | O_CLOEXEC | flags);

	to->status.st_mode = 0;
	if (entry >= 0 && fstat(entry, &to->status))
		close_fd(&entry);
	return entry < 0 ? -errno : entry;
}

static bool is_in_proc(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) && system.f_type == PROC_SUPER_MAGIC;
}

/* The links of /proc lead to what may have no name, so the kernel must follow them. */
static int follow_in_proc(struct destination *to, int *entry)
{
	struct stat folder;
	bool is_self = !fstat(to->folder, &folder) && folder.st_ino == PROC_ROOT_INODE;
	int err = is_self ? 0 : check(to, &to->status, false);

	if (err)
		return err;
	close_fd(entry);
	*entry = open_entry(to, 0);
	to->is_descriptor = true;
	return *entry < 0 ? failure(to, -*entry) : 0;
}

/* Gives a new file or folder to the user who ran sudo, if it is private or in their folder. */
static void hand_over(const struct destination *to, int fd, bool is_private)
{
	struct stat folder;

	if (is_private || (!fstat(to->folder, &folder) && folder.st_uid == sudo_user()))
		give_to_sudo_user(fd);
}

static int make_folder(const struct destination *to)
{
	auto_close int made = -1;
	struct stat status;

	if (mkdirat(to->folder, to->name, 0777))
		return errno == EEXIST ? 0 : failure(to, errno);
	made = openat(to->folder, to->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (made >= 0 && !fstat(made, &status) && status.st_uid == geteuid())
		hand_over(to, made, to->is_users);
	return 0;
}

static int walk(struct destination *to, const char *path, bool makes_folders, int *nr_links);

static int follow(struct destination *to, int link, int *nr_links)
{
	auto_free char *target = calloc(1, PATH_MAX);
	int err = target ? check(to, &to->status, false) : -ENOMEM;

	if (err)
		return err;
	if (++*nr_links > MAX_LINKS)
		return failure(to, ELOOP);
	if (readlinkat(link, "", target, PATH_MAX - 1) < 0)
		return failure(to, errno);
	return walk(to, target, false, nr_links);
}

/* Moves into the folder that @to names. It is looked up anew, and so may be no link. */
static int descend(struct destination *to)
{
	int entry = open_entry(to, O_DIRECTORY | (to->is_descriptor ? 0 : O_NOFOLLOW));

	if (entry < 0)
		return failure(to, -entry);
	close_fd(&to->folder);
	to->folder = entry;
	to->is_descriptor = false;
	return 0;
}

static int step(struct destination *to, const char *name, size_t size, bool makes_folder,
		int *nr_links)
{
	auto_close int entry = -1;
	int err;

	if (size > NAME_MAX)
		return failure(to, ENAMETOOLONG);
	snprintf(to->name, sizeof(to->name), "%.*s", (int)size, name);
	err = makes_folder ? make_folder(to) : 0;
	if (err)
		return err;
	entry = open_entry(to, O_NOFOLLOW);
	if (entry < 0)
		return entry == -ENOENT ? 0 : failure(to, -entry);
	if (!S_ISLNK(to->status.st_mode))
		return 0;
	return is_in_proc(entry) ? follow_in_proc(to, &entry) : follow(to, entry, nr_links);
}

/* From the folder of @to, one name at a time. */
static int walk(struct destination *to, const char *path, bool makes_folders, int *nr_links)
{
	int err = *path ? 0 : failure(to, ENOENT);

	copy_string(to->name, *path == '/' ? "/" : ".");
	while (!err && *path) {
		size_t size;

		path += strspn(path, "/");
		size = strcspn(path, "/");
		err = descend(to);
		err = err ?: step(to, size ? path : ".", size ?: 1, makes_folders, nr_links);
		path += size;
	}
	return err;
}

/* As a container is given a single file. No other user can mount it, and nobody can replace it. */
static bool is_mounted_file(const struct destination *to)
{
	struct statx status;

	return !S_ISDIR(to->status.st_mode) &&
	       !statx(to->folder, to->name, AT_SYMLINK_NOFOLLOW, 0, &status) &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

bool destination_names_descriptor(const char *path)
{
	return starts_with(path, "/dev/fd/") || starts_with(path, "/dev/std");
}

int destination_refuse_program(const char *path)
{
	auto_close int fd = destination_names_descriptor(path) ? -1 : open_regular_file(path, 0);
	char start[5] = "";

	if (fd < 0 || read(fd, start, sizeof(start) - 1) < 0 ||
	    !(starts_with(start, "\177ELF") || starts_with(start, "#!/") ||
	      starts_with(start, "#! ")))
		return 0;
	return mp_usage_error(
		"'%s' is a %s, and memprof will not overwrite it; choose another name", path,
		*start == '#' ? "script" : "program");
}

int destination_find(struct destination *to, const char *path)
{
	int err;

	*to = (struct destination){ .path = path, .folder = AT_FDCWD };
	err = walk(to, path, false, &(int){ 0 });
	if (err || !to->status.st_mode)
		return err;
	to->is_descriptor |= is_mounted_file(to);
	return check(to, &to->status, false) ?: destination_refuse_program(path);
}

void destination_fini(struct destination *to)
{
	close_fd(&to->folder);
}

/* The name may stand for something else by now, so what was opened is checked before it is cut. */
static int accept_opened(const struct destination *to, int fd, int flags, mode_t mode)
{
	bool is_private = mode == PRIVATE_MODE;
	struct stat opened;
	int err;

	if (fstat(fd, &opened) || fcntl(fd, F_SETFL, flags))
		return failure(to, errno);
	/* A file system may give a new file to another user, as NFS does with root's. */
	err = flags & O_EXCL ? 0 : check(to, &opened, !(flags & O_NONBLOCK));
	if (err || !S_ISREG(opened.st_mode))
		return err;
	if (flags & O_EXCL) {
		hand_over(to, fd, is_private);
		return 0;
	}
	/* A file system that has no modes refuses this, and nothing more can be done there. */
	if (is_private && flags & O_TRUNC && !to->is_descriptor && !fchmod(fd, mode) &&
	    !opened.st_uid)
		give_to_sudo_user(fd);
	/* Not an empty one: ext4 writes a file that was cut to the disk when it is closed. */
	return flags & O_TRUNC && opened.st_size && ftruncate(fd, 0) ? failure(to, errno) : 0;
}

static int open_flags(const struct destination *to, int flags)
{
	struct stat folder;

	flags = (flags & ~O_TRUNC) | O_CLOEXEC | O_NOCTTY;
	if (to->is_descriptor && is_in_proc(to->folder))
		return flags;
	/* Only a FIFO that has passed the check is waited for. */
	if (!S_ISFIFO(to->status.st_mode) && !fstat(to->folder, &folder) &&
	    others_can_write(&folder))
		flags |= O_NONBLOCK;
	return flags | O_NOFOLLOW;
}

/*
 * To open /dev/stdout anew would empty a log that is being appended to, and would fail for a socket
 * and for another user's pipe, as in a service or a container. Returns -1 for any other place.
 */
static int share_own_descriptor(const struct destination *to)
{
	int fd = (int)strtol(to->name, NULL, 10);
	struct stat folder, own;

	if (!to->is_descriptor || fstat(to->folder, &folder) || stat("/proc/self/fd", &own) ||
	    !is_same(&folder, &own) || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return -1;
	return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int destination_open(const struct destination *to, int flags, mode_t mode)
{
	int fd, err = to->status.st_mode ? check(to, &to->status, !(flags & O_NONBLOCK)) : 0;

	if (err)
		return err;
	fd = (flags & ~O_CREAT) == (O_WRONLY | O_TRUNC) ? share_own_descriptor(to) : -1;
	if (fd >= 0)
		return fd;
	/* With O_CREAT, fs.protected_regular keeps root from the sudo user's file in /tmp. */
	if (to->status.st_mode)
		flags &= ~O_CREAT;
	else if (flags & O_CREAT)
		flags |= O_EXCL;
	fd = openat(to->folder, to->name, open_flags(to, flags), mode);
	if (fd < 0 && errno == EEXIST) {
		flags &= ~O_EXCL;
		fd = openat(to->folder, to->name, open_flags(to, flags), mode);
	}
	if (fd < 0)
		return failure(to, errno);
	err = accept_opened(to, fd, flags, mode);
	if (err)
		close(fd);
	return err ?: fd;
}

int destination_create(const char *path, int flags, mode_t mode)
{
	guarded(destination_fini) struct destination to;

	return destination_find(&to, path) ?: destination_open(&to, flags | O_CREAT, mode);
}

static int keep_as_old(struct destination *to)
{
	auto_free char *old = NULL;

	if (!S_ISREG(to->status.st_mode) || !to->status.st_size || to->is_descriptor)
		return 0;
	if (asprintf(&old, "%s" OLD_SUFFIX, to->name) < 0) {
		old = NULL;
		return -ENOMEM;
	}
	if (renameat(to->folder, to->name, to->folder, old))
		return mp_error(
			errno,
			"cannot rename the existing file '%s' to '%s': %m; remove the file, or choose another path",
			to->path, old);
	to->status.st_mode = 0;
	return 0;
}

int destination_create_recording(const char *path, int flags)
{
	guarded(destination_fini) struct destination to;
	int err = destination_find(&to, path) ?: keep_as_old(&to);

	return err ?: destination_open(&to, flags | O_CREAT | O_TRUNC, PRIVATE_MODE);
}

static int make_folders(const char *path, bool is_users)
{
	guarded(destination_fini) struct destination to = { path, AT_FDCWD, .is_users = is_users };

	return walk(&to, path, true, &(int){ 0 }) ?: descend(&to);
}

int destination_make_folder(const char *path)
{
	return make_folders(path, false);
}

int destination_make_users_folder(const char *path)
{
	return make_folders(path, true);
}

static void remove_tree(int parent, const char *name)
{
	int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	while (folder && (entry = readdir(folder))) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			remove_tree(fd, entry->d_name);
	}
	unlinkat(parent, name, fd < 0 ? 0 : AT_REMOVEDIR);
	if (folder)
		closedir(folder);
	else
		close_fd(&fd);
}

void destination_remove_folder(const char *path)
{
	guarded(destination_fini) struct destination to;

	if (!destination_find(&to, path) && S_ISDIR(to.status.st_mode))
		remove_tree(to.folder, to.name);
}
