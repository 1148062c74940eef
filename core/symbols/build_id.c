// SPDX-License-Identifier: GPL-2.0-only
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "core/symbols/address_space.h"
#include "core/symbols/build_id.h"

/* The path is the target's choice, and merely opening a device can do harm. */
static int open_if_mapped(const char *path, const struct mapping *mapping)
{
	auto_close int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	char link[32];

	/* Overlay file systems report another device here than in maps, so only the inode counts.
	 */
	if (handle < 0 || fstat(handle, &status) || !S_ISREG(status.st_mode) ||
	    status.st_ino != mapping->inode)
		return -1;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_mapped_file(const struct mapping *mapping, int pid)
{
	char path[PATH_MAX + 32];
	int fd;

	/* This reaches even a deleted file, but takes privilege. */
	snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start,
		 mapping->end);
	fd = open_if_mapped(path, mapping);
	if (fd >= 0)
		return fd;
	snprintf(path, sizeof(path), "/proc/%d/root%s", pid, mapping->path);
	fd = open_if_mapped(path, mapping);
	return fd >= 0 ? fd : open_if_mapped(mapping->path, mapping);
}

void build_id_complete(struct mapping *mapping, int pid)
{
	auto_close int fd = -1;
	const void *id;
	ssize_t size;
	Elf *elf;

	if (mapping->build_id_size || mapping_is_anonymous(mapping))
		return;
	fd = open_mapped_file(mapping, pid);
	if (fd < 0)
		return;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	if (size > 0 && size <= BUILD_ID_MAX_SIZE) {
		memcpy(mapping->build_id, id, size);
		mapping->build_id_size = size;
	}
	elf_end(elf);
}
