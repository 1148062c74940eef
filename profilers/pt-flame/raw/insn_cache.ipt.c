// SPDX-License-Identifier: GPL-2.0-only
#include "core/lib/base/format.h"
#include "profilers/pt-flame/raw/insn_cache.h"

/* Of address space, and mostly untouched. A file that drops out loses its decoded blocks. */
#define MAX_MAPPED_CODE (UINT64_C(8) << 30)
#define MAX_IMAGES 1024
#define MAX_KNOWN_INSNS (1 << 19)

struct insn_cache *insn_cache_new(struct traced_code *code)
{
	struct insn_cache *insns = calloc(1, sizeof(*insns));

	if (!insns)
		return NULL;
	insns->code = code;
	insns->sections = pt_iscache_alloc(NULL);
	if (insns->sections && pt_iscache_set_limit(insns->sections, MAX_MAPPED_CODE) >= 0)
		return insns;
	insn_cache_free(insns);
	return NULL;
}

static void free_image(void *image)
{
	pt_image_free(image);
}

void insn_cache_free(void *cache)
{
	struct insn_cache *insns = cache;

	if (!insns)
		return;
	map_fini(&insns->images, free_image);
	map_fini(&insns->known, free);
	pt_iscache_free(insns->sections);
	free(insns);
}

void insn_cache_trim(struct insn_cache *insns)
{
	if (insns->known.nr > MAX_KNOWN_INSNS)
		map_fini(&insns->known, free);
	if (insns->images.nr > MAX_IMAGES)
		map_fini(&insns->images, free_image);
}

static ssize_t read_range(const struct traced_range *range, u8 *bytes, size_t size, u64 ip)
{
	return pread(range->fd, bytes, MIN(size, range->end - ip),
		     (off_t)(range->offset + ip - range->start));
}

/* libipt asks for what its image lacks. It remembers blocks only of files, so it is given one. */
static int add_code(u8 *bytes, size_t size, const struct pt_asid *asid, u64 ip, void *context)
{
	struct insn_cache *insns = context;
	struct traced_range range;
	ssize_t got = 0;
	int section;

	if (traced_code_find(insns->code, insns->space, ip, &range))
		got = read_range(&range, bytes, size, ip);
	if (got <= 0)
		return -pte_nomap;
	section = pt_iscache_add_file(insns->sections, TEXTF("/proc/self/fd/%d", range.fd),
				      range.offset, range.end - range.start, range.start);
	if (section > 0)
		pt_image_add_cached(map_get(&insns->images, (uintptr_t)insns->space),
				    insns->sections, section, NULL);
	return (int)got;
}

struct pt_image *insn_cache_enter(struct insn_cache *insns, const struct address_space *space)
{
	struct pt_image *image = map_get(&insns->images, (uintptr_t)space);

	insns->space = space;
	if (image)
		return image;
	image = pt_image_alloc(NULL);
	if (image && !map_put(&insns->images, (uintptr_t)space, image) &&
	    !pt_image_set_callback(image, add_code, insns))
		return image;
	pt_image_free(image);
	insns->failed = true;
	return NULL;
}

static u8 kind_of_long_opcode(const u8 *opcode)
{
	switch (opcode[1]) {
	case 0x05: /* syscall */
	case 0x34: /* sysenter */
		return BRANCH_SYSCALL;
	case 0x07: /* sysret */
	case 0x35: /* sysexit */
		return BRANCH_RESUME;
	case 0x01: /* vmcall, vmlaunch, vmresume */
		return BRANCH_INTERRUPT;
	default:
		return NO_BRANCH;
	}
}

/* Of an instruction that libipt takes for a branch, whose blocks do not tell these kinds apart. */
static u8 kind_of(const u8 *opcode)
{
	unsigned int extension = opcode[1] >> 3 & 7;

	switch (*opcode) {
	case 0xe8:
	case 0x9a:
		return BRANCH_CALL;
	case 0xc2 ... 0xc3:
	case 0xca ... 0xcb:
		return BRANCH_RETURN;
	case 0xe9 ... 0xeb:
		return BRANCH_JUMP;
	case 0xff:
		return extension == 2 || extension == 3 ? BRANCH_CALL : BRANCH_JUMP;
	case 0xcc ... 0xce:
	case 0xf1:
		return BRANCH_INTERRUPT;
	case 0xcf:
		return BRANCH_RESUME;
	case 0x0f:
		return kind_of_long_opcode(opcode);
	default:
		return NO_BRANCH;
	}
}

static bool is_inside(struct insn_cache *insns, const struct cached_insn *insn, u64 ip)
{
	bool is_entry;

	return traced_code_function(insns->code, insns->space, ip, &is_entry) == insn->function;
}

static void classify(struct insn_cache *insns, struct cached_insn *insn, const u8 *bytes)
{
	static const char prefixes[] = "\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3";
	const u8 *opcode = bytes;
	s32 distance;

	while ((*opcode && strchr(prefixes, *opcode)) || *opcode >> 4 == 4)
		opcode++;
	if (*opcode >> 4 == 7 || (*opcode >= 0xe0 && *opcode <= 0xe3)) {
		insn->fall_through = opcode + 2 - bytes;
		distance = opcode[1] - (opcode[1] & 0x80) * 2;
	} else if (*opcode == 0x0f && opcode[1] >> 4 == 8) {
		insn->fall_through = opcode + 6 - bytes;
		memcpy(&distance, opcode + 2, sizeof(distance));
	} else {
		insn->kind = kind_of(opcode);
		return;
	}
	insn->kind = BRANCH_JUMP;
	insn->stays_inside = is_inside(insns, insn, insn->ip + insn->fall_through + distance);
}

static void describe(struct insn_cache *insns, struct cached_insn *insn,
		     const struct address_space *space, u64 ip)
{
	u8 bytes[2 * pt_max_insn_size] = {};
	struct traced_range range;
	bool is_entry;

	*insn = (struct cached_insn){ ip, space,
				      traced_code_function(insns->code, space, ip, &is_entry) };
	insns->failed |= !insn->function;
	insn->flags = is_entry ? BRANCH_TO_ENTRY : 0;
	insn->switches_threads = is_entry && insn->function && insn->function->in_kernel &&
				 strcmp(insn->function->name, "__switch_to") == 0;
	if (traced_code_find(insns->code, space, ip, &range))
		read_range(&range, bytes, pt_max_insn_size, ip);
	classify(insns, insn, bytes);
}

void insn_cache_fill(struct insn_cache *insns, struct cached_insn *insn, u64 ip)
{
	const struct address_space *space = address_is_in_kernel(ip) ? NULL : insns->space;
	struct cached_insn *known =
		map_ensure(&insns->known, ip ^ (uintptr_t)space << 20, sizeof(*known));

	known = known ?: insn;
	if (known->ip != ip || known->space != space || !known->function)
		describe(insns, known, space, ip);
	*insn = *known;
}
