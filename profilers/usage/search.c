// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <sys/sysmacros.h>

#include <memprof/profiler.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/mounts.h"
#include "core/lib/proc/procfs.h"
#include "profilers/usage/search.h"

/* The search ends when no more than this is missing of a kind. */
#define NEGLIGIBLE(total) MAX((total) / 100, 128 << 10)

/* For search_is_new(). No device has these numbers. */
#define FIRST_FRAME UINT64_MAX
#define MOUNT_VIEW (UINT64_MAX - 1)
#define BLOCK_DEVICE (UINT64_MAX - 2)

bool search_wants(struct search *search, enum device_kind kind)
{
	if (!(kind == DEVICE_SHMEM ? search->shmem_left :
				     kind == DEVICE_DISK && search->cache_left))
		return false;
	/* Ctrl-C ends the window of --cold early, and the user then still wants the whole report.
	 */
	if (mp_stop_requested() && search->survey->cold != COLD_ENDING)
		search->is_late = true;
	search->is_late |= now_ns() > search->deadline_ns;
	return !search->is_late;
}

bool search_is_new(struct search *search, u64 a, u64 b)
{
	u64 key = hash_word(hash_word(0, a), b);

	return !map_get(&search->seen, key) && !map_put(&search->seen, key, search);
}

static void add_part(struct search *search, struct usage_part *part)
{
	u64 *left = part->kind == kind_shmem ? &search->shmem_left : &search->cache_left;

	*left = excess(*left, part->bytes);
	part->reclaimable_bytes = part->kind == kind_shmem ? 0 : part->bytes;
	sheet_add(search->group->sheet, part);
}

/* The first cgroup to touch a page pays for it, so a file may be split between several. */
static int add_by_owner(struct search *search, const struct cached_file *file,
			struct usage_part *part)
{
	struct group *group = search->group;
	u64 sampled = 0, first_id = 0;
	auto_free u64 *ids = calloc(file->samples.nr, sizeof(*ids));
	int err = 0;

	if (!ids)
		return -ENOMEM;
	for (size_t i = 0; i < file->samples.nr; i++) {
		ids[i] = frames_read(&search->survey->frames, FRAME_CGROUP,
				     file->samples.items[i].frame);
		first_id = i ? first_id : ids[i];
		sampled += file->samples.items[i].bytes;
		part->estimated |= ids[i] != first_id;
	}
	for (size_t i = 0; !err && i < file->samples.nr; i++) {
		const struct cached_sample *sample = &file->samples.items[i];
		const char *path = map_get(&group->paths, ids[i]);

		if (!path && !group_is_machine(group))
			continue;
		part->cgroup = group->paths.nr > 1 ? path : NULL;
		part->bytes = scale_bytes(sample->bytes, file->bytes, sampled);
		add_part(search, part);
		if (file->marks_samples)
			err = vec_push(&group->sheet->marked,
				       (struct marked_page){ usage_part_key(part), sample->frame,
							     sample->bytes });
	}
	return err;
}

static int add_cached(struct search *search, int path_fd, const struct stat *status,
		      enum device_kind kind, bool is_likely)
{
	guarded(cached_file_fini) struct cached_file file = { &search->survey->frames,
							      kind == DEVICE_SHMEM,
							      search->survey->cold == COLD_MARKING,
							      search->deadline_ns };
	int err = cached_file_read(&file, path_fd, status);
	struct usage_part part;
	char link[32], path[PATH_MAX + 32];
	ssize_t size;

	/* Through overlayfs and through its layer, the same pages have two names. */
	if (err || !file.bytes ||
	    (file.samples.nr && !search_is_new(search, FIRST_FRAME, file.samples.items->frame)))
		return err == -ENOMEM ? err : 0;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	size = MAX(readlink(link, path, PATH_MAX), 0);
	snprintf(path + size, sizeof(path) - size, "%s",
		 S_ISBLK(status->st_mode) ? " (file system metadata)" : "");
	part = USAGE_PART(file.is_shmem ? kind_shmem : kind_page_cache,
			  FILE_NAME(path, status->st_ino), file.bytes);
	if (file.samples.nr)
		return add_by_owner(search, &file, &part);
	part.estimated = !group_is_machine(search->group);
	/* A file that this user cannot write, such as a library, is mostly charged elsewhere. */
	if (!part.estimated || (is_likely && !access(link, W_OK)))
		add_part(search, &part);
	return 0;
}

int search_add_file(struct search *search, int path_fd, const struct stat *status, bool is_likely)
{
	enum device_kind kind = devices_kind(&search->survey->devices, status->st_dev);

	if (!S_ISREG(status->st_mode) || !status->st_size || !search_wants(search, kind) ||
	    map_get(&search->leased, status->st_ino) ||
	    !search_is_new(search, status->st_dev, status->st_ino))
		return 0;
	return add_cached(search, path_fd, status, kind, is_likely);
}

/* Opening a file breaks a lease on it. A line is "1: LEASE ACTIVE WRITE pid major:minor:inode". */
static int read_leases(struct search *search)
{
	auto_buf struct buf text = {};
	char *rest, *line;
	int err = 0;

	file_read(&text, "/proc/locks");
	for (rest = (char *)buf_string(&text); !err && (line = strsep(&rest, "\n"));) {
		if (strstr(line, "LEASE") || strstr(line, "DELEG"))
			err = map_put(&search->leased, strtoull(strrchr(line, ':') + 1, NULL, 10),
				      search);
	}
	return err;
}

/* The neighbours of a file in use, such as yesterday's log, are the likeliest to be cached. */
static int add_used_file(void *context, int path_fd, const char *path)
{
	struct search *search = context;
	struct stat status;

	if (!read_local_status(path_fd, &status) || !S_ISREG(status.st_mode))
		return 0;
	return search_add_file(search, path_fd, &status, true) ?:
								 search_add_folder(search,
										   TEXTF("%.*s", (int)(strrchr(path, '/') - path), path),
										   false);
}

static int add_mapped_file(void *context, const struct mp_mapping *mapping)
{
	struct search *search = context;
	dev_t device = makedev(mapping->major, mapping->minor);
	auto_close int fd = -1;

	if (mapping->path[0] != '/' || !device ||
	    !search_wants(search, devices_kind(&search->survey->devices, device)) ||
	    !search_is_new(search, ~(u64)device - 3, mapping->inode))
		return 0;
	fd = open(TEXTF("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, search->pid, mapping->start,
			mapping->end),
		  O_PATH | O_CLOEXEC);
	/* Only root may follow those links. */
	if (fd < 0)
		fd = open(TEXTF("/proc/%d/root%s", search->pid, mapping->path), O_PATH | O_CLOEXEC);
	return fd < 0 ? 0 : add_used_file(search, fd, mapping->path);
}

static int add_files_of_process(struct search *search)
{
	char folder[PATH_MAX] = "";
	int err = devices_learn(&search->survey->devices, search->pid);

	if (!err && readlink(TEXTF("/proc/%d/cwd", search->pid), folder, sizeof(folder) - 1) > 1)
		err = search_add_folder(search, folder, false);
	err = err ?: for_each_open_file(search->pid, add_used_file, search);
	return err ?: proc_for_each_mapping(search->pid, add_mapped_file, search);
}

/* A file system keeps its inodes, folders and journal in the page cache of its device. */
static int add_block_device(struct search *search, dev_t device)
{
	auto_buf struct buf text = {};
	auto_close int fd = -1;
	u64 deadline_ns = search->deadline_ns;
	struct stat status;
	const char *name;
	int err;

	if (!search->survey->frames.is_open || !search_is_new(search, BLOCK_DEVICE, device) ||
	    file_read(&text, "/sys/dev/block/%u:%u/uevent", major(device), minor(device)))
		return 0;
	name = strstr(buf_string(&text), "DEVNAME=");
	if (!name)
		return 0;
	name += strlen("DEVNAME=");
	fd = open(TEXTF("/dev/%.*s", (int)strcspn(name, "\n"), name), O_PATH | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) || !S_ISBLK(status.st_mode) || status.st_rdev != device)
		return 0;
	/* Without cachestat(), a large disk would take all the time. */
	search->deadline_ns = MIN(deadline_ns, now_ns() + search->survey->search_ns / 4);
	err = add_cached(search, fd, &status, DEVICE_DISK, false);
	search->deadline_ns = deadline_ns;
	return err;
}

static int add_mount(void *context, const struct proc_mount *mount)
{
	struct search *search = context;
	enum device_kind kind = devices_kind(&search->survey->devices, mount->device);

	if (!search_wants(search, kind))
		return 0;
	return search_add_folder(search, mount->folder, false) ?:
		       add_block_device(search, mount->device);
}

static int add_mounts_of_process(struct search *search)
{
	u64 view = mount_view_of(search->pid);
	int err;

	if (!view || !search_is_new(search, MOUNT_VIEW, view))
		return 0;
	err = proc_for_each_mount(search->pid, add_mount, search);
	return err == -ENOMEM ? err : 0;
}

/* Nothing tells who pays for a segment that no process has attached, so one that fits is taken. */
static void add_detached_segments(struct search *search)
{
	enum {
		ID = 1,
		ATTACHED = 6,
		RESIDENT = 14
	};
	auto_buf struct buf text = {};
	char *rest, *line;

	file_read(&text, "/proc/sysvipc/shm");
	for (rest = (char *)buf_string(&text); (line = strsep(&rest, "\n"));) {
		u64 fields[RESIDENT + 1], total = search->group->sheet->summary.shmem_bytes;
		struct usage_part part;

		array_for_each(field, fields)
			*field = strtoull(line, &line, 10);
		part = USAGE_PART(kind_shmem, FILE_NAME("/SYSV (deleted)", fields[ID]),
				  fields[RESIDENT]);
		part.estimated = !group_is_machine(search->group);
		if (!fields[ATTACHED] && part.bytes && search->shmem_left &&
		    part.bytes <= search->shmem_left + 2 * NEGLIGIBLE(total))
			add_part(search, &part);
	}
}

static int for_each_process(struct search *search, int (*visit)(struct search *search))
{
	int err = 0;

	vec_for_each(pid, &search->group->pids) {
		if (err ||
		    !(search_wants(search, DEVICE_DISK) || search_wants(search, DEVICE_SHMEM)))
			break;
		search->pid = proc_has_memory(*pid) ? *pid : proc_live_thread(*pid);
		err = visit(search);
	}
	return err;
}

static int run_search(struct search *search)
{
	const struct mp_strings *folders = &search->survey->folders;
	int err = read_leases(search) ?: devices_learn(&search->survey->devices, getpid());
	char path[PATH_MAX];

	search->pid = getpid();
	for (size_t i = 0; !err && i < folders->nr; i++)
		err = realpath(folders->items[i], path) ? search_add_folder(search, path, true) : 0;
	err = err ?: for_each_process(search, add_files_of_process);
	err = err ?: for_each_process(search, add_mounts_of_process) ?: search_walk(search);
	/* A cgroup goes on paying for the files of processes that have ended. */
	search->pid = getpid();
	err = err ?: add_mounts_of_process(search) ?: search_walk(search);
	if (!err && !search->is_late &&
	    (search->survey->frames.is_open || group_is_machine(search->group)))
		add_detached_segments(search);
	return err;
}

static void explain_remainder(const struct search *search)
{
	struct sheet *sheet = search->group->sheet;

	if (!search->survey->frames.is_open)
		sheet_note(
			sheet,
			"Only root can search for cached files and see which cgroup is charged for them. The list has only the writable files that this user's processes have open or mapped.");
	else if (search->cache_left + search->shmem_left <= sheet->summary.bytes / 50)
		return;
	else if (search->is_late && now_ns() <= search->deadline_ns)
		sheet_note(sheet, "The search for cached files was interrupted.");
	else if (search->is_late)
		sheet_note(
			sheet,
			"The search for cached files stopped after %s. Give it more time with --search-time, or a place to start with --search DIR.",
			MP_FORMAT(MP_UNIT_NANOSECONDS, search->survey->search_ns));
	else
		sheet_note(
			sheet,
			"Some cached files were not found. They may be on a network file system or FUSE, or be open only in another cgroup. If the kernel no longer caches their names, --search DIR finds them.");
}

int files_survey(struct survey *survey, struct group *group)
{
	const struct usage_summary *summary = &group->sheet->summary;
	struct search search = { survey, group, now_ns() + survey->search_ns,
				 excess(summary->file_bytes, NEGLIGIBLE(summary->file_bytes)),
				 excess(summary->shmem_bytes, NEGLIGIBLE(summary->shmem_bytes)) };
	int err;

	if (!search.cache_left && !search.shmem_left)
		return 0;
	/* Without owners, a file that was found may not be one of those that are charged. */
	if (!survey->frames.is_open) {
		search.cache_left = search.cache_left ? INT64_MAX : 0;
		search.shmem_left = search.shmem_left ? INT64_MAX : 0;
	}
	err = run_search(&search);
	explain_remainder(&search);
	map_fini(&search.seen, NULL);
	map_fini(&search.leased, NULL);
	interns_fini(&search.paths);
	vec_fini(&search.folders);
	return err;
}
