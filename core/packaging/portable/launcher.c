// SPDX-License-Identifier: GPL-2.0-only
/*
 * bin/memprof of the portable archive. It maps the archive's dynamic loader into this process and
 * jumps to it, and the loader then starts the real program with the archive's libraries.
 *
 * An execve() of the loader would be simpler, but /proc/self/exe, the process's name and its
 * command line would then be the loader's. memprof finds its files and runs itself through
 * /proc/self/exe.
 *
 * The launcher has no C library, because a second one would already have claimed the thread.
 * Nothing relocates the launcher either, so it may have no static data that holds an address.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core/lib/freestanding/system_call.h"
#include "core/packaging/portable/handover.h"

/* From the folder of the launcher. */
#define RUNTIME_FOLDER "../lib/memprof/runtime/"

enum {
	MAX_SEGMENTS = 32,
	/* The words that launch() adds to the stack, with room to spare. */
	EXTRA_WORDS = 32,
};

struct loader {
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	unsigned long page_mask; /* the bits of an offset in a page */
	unsigned long base;
};

static char loader_path[PATH_MAX + 64], program_path[PATH_MAX + 64];

static void say(const char *text)
{
	size_t size = 0;

	while (text[size])
		size++;
	system_call(SYS_write, 2, text, size);
}

static void __attribute__((noreturn)) fail(const char *start, const char *path, const char *end)
{
	say("memprof: ");
	say(start);
	say(path);
	say(end);
	say("\n");
	system_call(SYS_exit_group, 1);
	__builtin_unreachable();
}

/* Fills @path, which starts as zeros, with the path of a file in the runtime folder. */
static void find_file(char *path, const char *name)
{
	long size = system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX);

	if (size <= 0)
		fail("cannot read ", "/proc/self/exe", "; mount /proc");
	while (size && path[size - 1] != '/')
		size--;
	while ((path[size++] = *name++))
		;
}

static bool read_headers(struct loader *loader, long fd)
{
	Elf64_Ehdr *header = &loader->header;
	long size;

	if (system_call(SYS_pread64, fd, header, sizeof(*header), 0) != sizeof(*header) ||
	    header->e_type != ET_DYN || header->e_phnum > MAX_SEGMENTS)
		return false;
	size = (long)sizeof(Elf64_Phdr) * header->e_phnum;
	return system_call(SYS_pread64, fd, loader->segments, size, header->e_phoff) == size;
}

static bool map_segment(const struct loader *loader, const Elf64_Phdr *segment, long fd)
{
	unsigned long start = loader->base + segment->p_vaddr, lead = start & loader->page_mask;
	int protection = (segment->p_flags & PF_R ? PROT_READ : 0) |
			 (segment->p_flags & PF_W ? PROT_WRITE : 0) |
			 (segment->p_flags & PF_X ? PROT_EXEC : 0);

	if (system_call(SYS_mmap, start - lead, lead + segment->p_filesz, protection,
			MAP_PRIVATE | MAP_FIXED, fd, segment->p_offset - lead) < 0)
		return false;
	/* The zeroed data begins in the file's last page, and goes on in the reserved memory. */
	if (segment->p_memsz > segment->p_filesz) {
		for (unsigned long at = start + segment->p_filesz; at & loader->page_mask; at++)
			*(char *)at = 0;
	}
	return true;
}

static bool map_segments(struct loader *loader, long fd)
{
	const Elf64_Phdr *end = loader->segments + loader->header.e_phnum;
	unsigned long size = 0, file_size = system_call(SYS_lseek, fd, 0, SEEK_END);
	long base;

	for (const Elf64_Phdr *segment = loader->segments; segment < end; segment++) {
		if (segment->p_offset + segment->p_filesz > file_size)
			return false;
		if (segment->p_type == PT_LOAD)
			size = segment->p_vaddr + segment->p_memsz;
	}
	base = system_call(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1);
	if (base < 0)
		return false;
	loader->base = base;
	for (const Elf64_Phdr *segment = loader->segments; segment < end; segment++) {
		if (segment->p_type == PT_LOAD && !map_segment(loader, segment, fd))
			return false;
	}
	return true;
}

static void map_loader(struct loader *loader)
{
	long fd = system_call(SYS_openat, AT_FDCWD, loader_path, O_RDONLY | O_CLOEXEC);

	if (fd == -EACCES)
		fail("this user may not read ", loader_path,
		     "; make the unpacked archive readable, with 'chmod -R a+rX'");
	if (fd < 0)
		fail("cannot open ", loader_path,
		     "; keep the unpacked archive together, and link to bin/memprof instead of copying it");
	if (!read_headers(loader, fd) || !map_segments(loader, fd))
		fail("cannot load ", loader_path,
		     "; unpack the archive again, on a file system that is not mounted noexec");
	system_call(SYS_close, fd);
}

static unsigned long auxiliary_value(const Elf64_auxv_t *entry, unsigned long type)
{
	while (entry->a_type != AT_NULL && entry->a_type != type)
		entry++;
	return entry->a_un.a_val;
}

/* The auxiliary vector as the kernel would have written it for the loader. */
static void put_auxiliary_vector(Elf64_auxv_t *out, const Elf64_auxv_t *entry,
				 const struct loader *loader, char **environment)
{
	*out++ = (Elf64_auxv_t){ AT_USER_ENVIRONMENT, { (unsigned long)environment } };
	do {
		*out = *entry++;
		if (out->a_type == AT_PHDR)
			out->a_un.a_val = loader->base + loader->header.e_phoff;
		else if (out->a_type == AT_PHNUM)
			out->a_un.a_val = loader->header.e_phnum;
		else if (out->a_type == AT_ENTRY)
			out->a_un.a_val = loader->base + loader->header.e_entry;
	} while (out++->a_type != AT_NULL);
}

/* Returns the place after the last argument. */
static const char **put_arguments(const char **out, char **argv)
{
	*out++ = loader_path;
	*out++ = "--inhibit-cache";
	/* The folder's own name could have a colon, which would split the list. */
	*out++ = "--library-path";
	*out++ = "$ORIGIN";
	*out++ = "--audit";
	*out++ = "audit.so";
	*out++ = "--preload";
	*out++ = "preload.so";
	*out++ = "--argv0";
	*out++ = *argv ? *argv++ : "memprof";
	*out++ = program_path;
	while (*argv)
		*out++ = *argv++;
	return out;
}

static void __attribute__((noreturn)) jump(unsigned long entry, const void *stack)
{
#ifdef __x86_64__
	__asm__ volatile("mov %1, %%rsp; jmp *%0" : : "r"(entry), "r"(stack) : "memory");
#else
	__asm__ volatile("mov sp, %1; br %0" : : "r"(entry), "r"(stack) : "memory");
#endif
	__builtin_unreachable();
}

/* @start is the kernel's stack: argc, the arguments, the environment and the auxiliary vector. */
static void __attribute__((noreturn, used)) launch(long *start)
{
	static struct loader loader;
	char **argv = (char **)(start + 1), **environment = argv + *start + 1, **end = environment;
	const Elf64_auxv_t *auxiliary;
	const char **stack, **out;
	size_t nr_words = *start + EXTRA_WORDS;

	while (*end++)
		;
	auxiliary = (const Elf64_auxv_t *)end;
	for (const Elf64_auxv_t *entry = auxiliary; entry->a_type != AT_NULL; entry++)
		nr_words += 2;
	/* Whoever can write to the archive's folders would gain the privileges. */
	if (auxiliary_value(auxiliary, AT_SECURE))
		fail("the portable archive does not run set-user-ID or with file capabilities", "",
		     "; remove them, and use sudo or ambient capabilities");
	find_file(loader_path, RUNTIME_FOLDER "ld.so");
	find_file(program_path, RUNTIME_FOLDER "memprof");
	loader.page_mask = auxiliary_value(auxiliary, AT_PAGESZ) - 1;
	map_loader(&loader);

	stack = __builtin_alloca_with_align(nr_words * sizeof(*stack), 128);
	out = put_arguments(stack + 1, argv);
	*stack = (const char *)(out - stack - 1);
	*out++ = NULL;
	/* The loader gets an empty environment, so that LD_PRELOAD and the like do not reach it. */
	*out++ = NULL;
	put_auxiliary_vector((Elf64_auxv_t *)out, auxiliary, &loader, environment);
	jump(loader.base + loader.header.e_entry, stack);
}

#ifdef __x86_64__
__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call launch");
#else
__asm__(".text; .globl _start; _start: mov x0, sp; bl launch");
#endif
