// SPDX-License-Identifier: GPL-2.0-only
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <zlib.h>

#include "core/lib/base/buf.h"
#include "core/lib/base/untrusted.h"
#include "core/lib/base/vec.h"
#include "core/lib/symbols/debug_link.h"
#include "core/lib/symbols/section.h"

/* Both files have the section, with the same checksum. Only the first has a name in it. */
bool debug_link_read_supplement(Elf *elf, struct debug_link *link)
{
	struct cursor section = section_contents(elf, ".debug_sup");

	cursor_take(&section, 3); /* the version, and which of the two files this is */
	link->name = cursor_string(&section);
	link->build_id.size = cursor_uleb(&section);
	link->build_id.data = cursor_take(&section, link->build_id.size);
	link->is_supplement = true;
	return !section.overrun;
}

static bool is_supplement_of(int fd, const struct debug_link *link)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	struct debug_link own;
	bool is_same = debug_link_read_supplement(elf, &own) && !*own.name &&
		       own.build_id.size == link->build_id.size &&
		       memcmp(own.build_id.data, link->build_id.data, own.build_id.size) == 0;

	elf_end(elf);
	return is_same;
}

/* The id may be longer than the 20 bytes that a mapping has room for. */
static bool has_build_id(int fd, struct mp_bytes wanted)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	const void *id;
	bool is_same = elf && dwelf_elf_gnu_build_id(elf, &id) == (ssize_t)wanted.size &&
		       memcmp(id, wanted.data, wanted.size) == 0;

	elf_end(elf);
	return is_same;
}

static bool matches(int fd, const struct debug_link *link)
{
	u8 block[1 << 16];
	u32 checksum = 0;
	ssize_t size;

	if (link->is_supplement)
		return is_supplement_of(fd, link);
	if (link->build_id.size)
		return has_build_id(fd, link->build_id);
	for (off_t at = 0; (size = pread(fd, block, sizeof(block), at)) > 0; at += size)
		checksum = crc32(checksum, block, size);
	return link->name && checksum == link->checksum;
}

int debug_file_snapshot(int fd, const char *path)
{
	/* Packages replace their files, and never write into them. */
	if (starts_with(path, SYSTEM_DEBUG_FOLDER "/") && !strstr(path, "/../"))
		return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return copy_into_memory(fd);
}

/* The places where gdb looks. libdwfl looks by build id in the system's own folder. */
static void list_candidates(const struct debug_link *link, string_vec *paths)
{
	const char *file = basename(link->from), *root = link->root;
	const char *name = link->name ?: file, *suffix = link->name ? "" : ".debug";
	auto_free char *folder = strndup(link->from, file - link->from);
	const u8 *id = link->build_id.data;
	auto_buf struct buf by_id = {};

	if (*name == '/') {
		strings_addf(paths, "%s%s", root, name);
		strings_addf(paths, "%s", name);
	} else if (folder) {
		const char *within_root = folder + (starts_with(folder, root) ? strlen(root) : 0);

		strings_addf(paths, "%s%s%s", folder, name, suffix);
		strings_addf(paths, "%s.debug/%s%s", folder, name, suffix);
		strings_addf(paths, "%s" SYSTEM_DEBUG_FOLDER "%s%s%s", root, within_root, name,
			     suffix);
		strings_addf(paths, SYSTEM_DEBUG_FOLDER "%s%s%s", within_root, name, suffix);
	}
	for (size_t i = 0; *root && i < link->build_id.size; i++)
		buf_printf(&by_id, i ? "%02x" : "%02x/", id[i]);
	if (by_id.size)
		strings_addf(paths, "%s" SYSTEM_DEBUG_FOLDER "/.build-id/%s.debug", root,
			     buf_string(&by_id));
}

int debug_link_open(const struct debug_link *link, char **found)
{
	auto_strings string_vec paths = {};

	list_candidates(link, &paths);
	vec_for_each(path, &paths) {
		/* A link may have the name of the file itself, whose build id matches too. */
		auto_close int fd =
			strcmp(*path, link->from) != 0 ? open_regular_file(*path, 0) : -1;
		int snapshot = fd >= 0 && matches(fd, link) ? debug_file_snapshot(fd, *path) : -1;

		if (snapshot >= 0) {
			*found = take(*path);
			return snapshot;
		}
	}
	return -1;
}
