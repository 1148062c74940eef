// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/bisect.h"
#include "core/lib/proc/tracee.h"
#include "core/lib/symbols/exports.h"
#include "profilers/heap/hooks/python_file.h"

#define TABLE_WORDS 5
#define FRAME_HEADER_WORDS 3
/* Fewer branches to one place could be chance, in bytes that are no instruction's first. */
#define MIN_COLD_BRANCHES 16

/* The initial values of the writable data, with the pointers as linked. */
struct data {
	u64 start;
	VEC(u64) words;
};

static struct python_range find_export(Elf *elf, const char *name)
{
	GElf_Sym symbol;

	return elf_find_export(elf, name, &symbol) ?
		       (struct python_range){ symbol.st_value, symbol.st_size } :
		       (struct python_range){};
}

static u64 *word_at(const struct data *data, u64 address)
{
	u64 index = (address - data->start) / sizeof(u64);

	return index < data->words.nr ? &data->words.items[index] : NULL;
}

static void relocate(struct data *data, Elf_Data *table)
{
	GElf_Rela entry;

	for (int i = 0; table && gelf_getrela(table, i, &entry); i++) {
		u64 *word = word_at(data, entry.r_offset);

		if (word)
			*word = GELF_R_SYM(entry.r_info) ? UINT64_MAX : (u64)entry.r_addend;
	}
}

/* Reads the section that has @address. */
static int read_data(struct data *data, Elf *elf, u64 address)
{
	Elf_Scn *section = NULL;
	Elf_Data *bytes = NULL;
	GElf_Shdr header;

	while (!bytes && (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header)) {
		if (header.sh_type == SHT_PROGBITS && header.sh_flags & SHF_WRITE &&
		    address - header.sh_addr < header.sh_size)
			bytes = elf_getdata(section, NULL);
	}
	if (!bytes || bytes->d_size < sizeof(u64))
		return 0;
	if (vec_reserve(&data->words, bytes->d_size / sizeof(u64)) || !data->words.items)
		return -ENOMEM;
	data->start = header.sh_addr;
	data->words.nr = bytes->d_size / sizeof(u64);
	memcpy(data->words.items, bytes->d_buf, data->words.nr * sizeof(u64));
	for (section = NULL; (section = elf_nextscn(elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA)
			relocate(data, elf_getdata(section, NULL));
	}
	return 0;
}

static bool is_code(const struct heap_python *python, u64 address)
{
	return address - python->code.start < python->code.size;
}

/* No context, and four functions. */
static bool may_be_table(const struct heap_python *python, const u64 *words)
{
	for (int i = 1; i < TABLE_WORDS; i++) {
		if (!is_code(python, words[i]))
			return false;
	}
	return !*words;
}

/* Nothing exports pymalloc's tables. They are the only ones of their shape with four copies. */
static void find_tables(struct heap_python *python, const struct data *data)
{
	const u64 *end = data->words.items + data->words.nr;
	int nr_found = 0;

	for (const u64 *table = data->words.items; table + TABLE_WORDS <= end; table++) {
		u64 copies[PYTHON_NR_TABLES];
		size_t count = 0;

		if (!may_be_table(python, table))
			continue;
		for (const u64 *at = table; at + TABLE_WORDS <= end; at++) {
			if (at[1] == table[1] && memcmp(at, table, TABLE_WORDS * sizeof(u64)) == 0)
				copies[count++ % PYTHON_NR_TABLES] =
					data->start + (at - data->words.items) * sizeof(u64);
		}
		nr_found += count >= PYTHON_NR_TABLES;
		if (count == PYTHON_NR_TABLES) {
			memcpy(python->tables, copies, sizeof(copies));
			memcpy(python->real, table + 1, (TABLE_WORDS - 1) * sizeof(u64));
		}
	}
	if (nr_found != 1)
		memset(python->tables, 0, sizeof(python->tables));
}

static int read_dealloc(struct heap_python *python, Elf *elf)
{
	struct data data = {};
	int err = read_data(&data, elf, python->code_type);
	const u64 *dealloc = word_at(&data, python->code_type + PYTHON_TYPE_DEALLOC);

	if (dealloc && is_code(python, *dealloc))
		python->real[PYTHON_CODE_DEALLOC] = *dealloc;
	vec_fini(&data.words);
	return err;
}

/* From 3.12 on, the tables are in _PyRuntime's own section. Before that, they are in .data. */
static int read_tables(struct heap_python *python, Elf *elf)
{
	struct data data = {};
	int err = read_data(&data, elf,
			    python->layout.minor < 12 ? python->code_type :
							find_export(elf, "_PyRuntime").start);

	if (data.words.nr)
		find_tables(python, &data);
	vec_fini(&data.words);
	return err;
}

/*
 * Python 3.9 keeps nothing on the C stack, so its loop is known by its code alone. On x86-64, gcc
 * moves the rare parts to a function of their own, to which most conditional jumps out of it lead.
 */
static int find_cold_loop(struct heap_python *python, Elf *elf, const GElf_Phdr *frame_header)
{
	Elf_Data *code = elf_read_at(elf, python->loop->start, python->loop->size, ELF_T_BYTE);
	Elf_Data *index =
		elf_read_at(elf, frame_header->p_vaddr, frame_header->p_filesz, ELF_T_SWORD);
	size_t nr = index ? index->d_size / sizeof(s32[2]) : 0;
	auto_free u32 *counts = calloc(nr + 1, sizeof(*counts));
	u32 most = MIN_COLD_BRANCHES;

	if (!counts)
		return -ENOMEM;
	for (size_t at = 0; code && nr > FRAME_HEADER_WORDS && at + 6 <= code->d_size; at++) {
		/* The start of each function, and its unwind table. */
		const s32 *pairs = (const s32 *)index->d_buf + FRAME_HEADER_WORDS;
		const u8 *bytes = (const u8 *)code->d_buf + at;
		s32 distance;
		size_t next;
		u64 target;

		if (bytes[0] != 0x0f || (bytes[1] & 0xf0) != 0x80)
			continue;
		memcpy(&distance, bytes + 2, sizeof(distance));
		target = python->loop->start + at + 6 + distance;
		next = bisect(i, nr - 2, frame_header->p_vaddr + pairs[2 * i] <= target);
		if (target - python->loop->start < python->loop->size || !next || next == nr - 2 ||
		    ++counts[next] <= most)
			continue;
		most = counts[next];
		python->loop[1] =
			(struct python_range){ frame_header->p_vaddr + pairs[2 * next - 2],
					       pairs[2 * next] - pairs[2 * next - 2] };
	}
	return 0;
}

static int read_code(struct heap_python *python, Elf *elf)
{
	GElf_Phdr segment;
	int err = 0;

	for (int i = 0; !err && gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_GNU_EH_FRAME && python->layout.minor == 9)
			err = find_cold_loop(python, elf, &segment);
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		python->code.start = python->code.size ? python->code.start : segment.p_vaddr;
		python->code.size = segment.p_vaddr + segment.p_memsz - python->code.start;
	}
	return err;
}

int python_file_read(struct python_file *file, Elf *elf)
{
	struct python_interpreter interpreter = python_identify(elf);
	struct heap_python python = { interpreter.layout };
	int err;

	copy_string(file->unsupported, interpreter.unsupported);
	if (!python.layout.minor)
		return 0;
	python.loop[0] = find_export(elf, "_PyEval_EvalFrameDefault");
	python.this_thread = find_export(elf, "PyGILState_GetThisThreadState").start;
	python.is_finalizing =
		find_export(elf, python.layout.minor < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing")
			.start;
	python.holds_gil = find_export(elf, "PyGILState_Check").start;
	python.code_type = find_export(elf, "PyCode_Type").start;
	if (python.layout.minor >= 12)
		python.immortal_string_type = find_export(elf, "PyUnicode_Type").start;
	err = read_code(&python, elf) ?: read_dealloc(&python, elf) ?: read_tables(&python, elf);
	if (python.this_thread && python.is_finalizing && python.holds_gil &&
	    python.real[PYTHON_CODE_DEALLOC])
		file->linked = python;
	else
		copy_string(file->unsupported, "an unusual build of Python");
	return err;
}

struct heap_python python_file_settings(const struct python_file *file, u64 bias,
					const struct recorder_file *recorder, u64 base)
{
	static const char *const handlers[NR_PYTHON_HOOKS] = { "python_malloc", "python_calloc",
							       "python_realloc", "python_free",
							       "python_code_dealloc" };
	struct heap_python python = file->linked;

	python.code.start += bias;
	python.this_thread += bias;
	python.is_finalizing += bias;
	python.holds_gil += bias;
	python.code_type += bias;
	python.immortal_string_type += python.immortal_string_type ? bias : 0;
	array_for_each(part, python.loop)
		part->start += bias;
	array_for_each(table, python.tables)
		*table += *table ? bias : 0;
	for (int i = 0; i < NR_PYTHON_HOOKS; i++) {
		python.real[i] += bias;
		python.handlers[i] = base + recorder_file_handler(recorder, handlers[i]);
	}
	return python;
}

struct remote_memory {
	struct python_memory memory;
	int fd;
};

static u64 read_remote(struct python_memory *memory, u64 address)
{
	int fd = ((struct remote_memory *)memory)->fd;
	u64 word;

	return process_memory_read(fd, address, &word, sizeof(word)) ? word : 0;
}

static bool replace_remote(struct python_memory *memory, u64 address, u64 from, u64 to)
{
	return read_remote(memory, address) == from &&
	       process_memory_write(((struct remote_memory *)memory)->fd, address, &to, sizeof(to));
}

void python_write_hooks(int memory_fd, const struct heap_python *python, bool are_wanted)
{
	struct remote_memory remote = { { read_remote, replace_remote }, memory_fd };

	python_set_hooks(&remote.memory, python, are_wanted);
}
