/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells what kind of program an exec of a file would start. memprof and the recorder share it. */
#ifndef MEMPROF_PLUGINS_HEAP_EXECUTABLE_H
#define MEMPROF_PLUGINS_HEAP_EXECUTABLE_H

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/lib/freestanding/system_call.h"

#define MAX_SCRIPT_DEPTH 5
#define SCRIPT_LINE_SIZE 256

enum executable_kind {
	/* It may gain privileges, which ptrace would prevent; or it is unreadable or foreign. */
	EXECUTABLE_UNTRACEABLE,
	EXECUTABLE_DYNAMIC,
	EXECUTABLE_STATIC,
};

union executable_start {
	char text[SCRIPT_LINE_SIZE];
	struct {
		Elf64_Ehdr header;
		Elf64_Phdr segments[3];
	};
};

/* PT_INTERP comes before the segments that are loaded, as a rule. */
static inline enum executable_kind kind_of_elf(long fd, const union executable_start *start)
{
	const Elf64_Ehdr *header = &start->header;

	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return EXECUTABLE_UNTRACEABLE;
	for (size_t i = 0; i < header->e_phnum; i++) {
		Elf64_Word type = PT_NULL;

		if (header->e_phoff == sizeof(*header) && i < 3)
			type = start->segments[i].p_type;
		else
			system_call(SYS_pread64, fd, &type, sizeof(type),
				    header->e_phoff + i * sizeof(Elf64_Phdr));
		if (type == PT_INTERP)
			return EXECUTABLE_DYNAMIC;
	}
	return EXECUTABLE_STATIC;
}

static inline const char *interpreter_of_script(char *line)
{
	char *name = line + strlen("#!"), *end;

	while (*name == ' ' || *name == '\t')
		name++;
	for (end = name; (unsigned char)*end > ' ';)
		end++;
	*end = '\0';
	return name;
}

static inline enum executable_kind executable_kind(const char *path)
{
	enum executable_kind kind = EXECUTABLE_UNTRACEABLE;
	union executable_start start = {};

	for (int depth = 0; path && depth < MAX_SCRIPT_DEPTH; depth++) {
		struct stat status = {};
		long fd, size;

		if (system_call(SYS_newfstatat, AT_FDCWD, path, &status) ||
		    !S_ISREG(status.st_mode) || status.st_mode & (S_ISUID | S_ISGID) ||
		    system_call(SYS_getxattr, path, "security.capability") > 0)
			break;
		fd = system_call(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0)
			break;
		size = system_call(SYS_read, fd, start.text, sizeof(start.text) - 1);
		start.text[size < 0 ? 0 : size] = '\0';
		path = memcmp(start.text, "#!", 2) == 0 ? interpreter_of_script(start.text) : NULL;
		if (!path)
			kind = kind_of_elf(fd, &start);
		system_call(SYS_close, fd);
	}
	return kind;
}

#endif
