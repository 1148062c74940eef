// SPDX-License-Identifier: GPL-2.0-only
#include <ucontext.h>

#include "plugins/heap/cfi.h"
#include "plugins/heap/objects.h"
#include "plugins/heap/python.h"

#define BUCKET_BITS 12
#define WAYS 4
#define READABLE_BITS 11
#define PAGE_BITS 12
/* Where no table vouches for it, a frame pointer further away than this is taken for data. */
#define MAX_GUESSED_FRAME 65536
#define MEMO_VALUE_BITS 48
#define GOROUTINE_STACK_TOP_AT 8
#define GOROUTINE_STACK_ALIGNMENT 2048

#ifdef __x86_64__
#define CODE_MASK UINT64_MAX
#else
#define CODE_MASK (UINT64_MAX >> 16) /* a return address may be signed */
#endif

/* An entry that two threads have written at once fails its check. */
struct cached_step {
	_Atomic uint64_t check, word;
};

struct walk {
	struct frame frame;
	bool knows_sp;
	/* After a guess, an address may be in memory that was unmapped since it was last probed. */
	bool has_guessed;
	uintptr_t read_page; /* the latest */
	/* Collects the words that decide the walk. NULL if they are not enough to repeat it. */
	struct stack_memo *memo;
	uintptr_t fp_address; /* where the frame pointer was read; 0 while it is the caller's */
};

static struct cached_step steps[1 << BUCKET_BITS][WAYS] __attribute__((aligned(64)));
static _Atomic uintptr_t readable_pages[1 << READABLE_BITS];

static __attribute__((noinline)) union step learn_step(struct cached_step *bucket, uintptr_t pc,
						       uint64_t key)
{
	union step step = pc == control.ring->cgo_return ?
				  (union step){ .kind = STEP_TO_GOROUTINE } :
				  cfi_find_step(pc - 1);

	for (int way = WAYS - 1; way; way--) {
		atomic_store_explicit(&bucket[way].check, bucket[way - 1].check, RELAXED);
		atomic_store_explicit(&bucket[way].word, bucket[way - 1].word, RELAXED);
	}
	atomic_store_explicit(&bucket->check, key ^ step.word, RELAXED);
	atomic_store_explicit(&bucket->word, step.word, RELAXED);
	return step;
}

static inline union step step_at(uintptr_t pc, uint64_t salt)
{
	struct cached_step *bucket = steps[hash_top(pc, BUCKET_BITS)];

	for (int way = 0; way < WAYS; way++) {
		uint64_t word = atomic_load_explicit(&bucket[way].word, RELAXED);

		if (likely((atomic_load_explicit(&bucket[way].check, RELAXED) ^ word) ==
			   (pc ^ salt)))
			return (union step){ .word = word };
	}
	return learn_step(bucket, pc, pc ^ salt);
}

static __attribute__((noinline)) bool is_page_readable(uintptr_t page, bool trusts_cache)
{
	_Atomic uintptr_t *cached = &readable_pages[hash_top(page, READABLE_BITS)];

	if (trusts_cache && atomic_load_explicit(cached, RELAXED) == ~page)
		return true;
	/* With no way to check, the tables are believed, as the C++ runtime believes them. */
	if (avoids_calls())
		return trusts_cache && page;
	if (!is_readable(page << PAGE_BITS))
		return false;
	atomic_store_explicit(cached, ~page, RELAXED);
	return true;
}

/* A wrong table, or a stack that the program has made itself, must not crash it. */
static __always_inline bool load(struct walk *walk, uintptr_t address, uintptr_t *value)
{
	uintptr_t page = address >> PAGE_BITS;

	if (unlikely(address % sizeof(*value)))
		return false;
	if (unlikely(page != walk->read_page)) {
		if (!is_page_readable(page, !walk->has_guessed))
			return false;
		walk->read_page = page;
	}
	*value = *(const uintptr_t *)address;
	return true;
}

static __always_inline void remember(struct walk *walk, uintptr_t address, uintptr_t value)
{
	struct stack_memo *memo = walk->memo;
	uint64_t distance;

	if (!memo)
		return;
	distance = (address - memo->sp) / sizeof(value);
	if (memo->nr_words == MEMO_MAX_WORDS || distance >> (64 - MEMO_VALUE_BITS))
		walk->memo = NULL;
	else
		memo->words[memo->nr_words++] = distance << MEMO_VALUE_BITS |
						(value & ((UINT64_C(1) << MEMO_VALUE_BITS) - 1));
}

static __always_inline bool follow_frame_pointer(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uintptr_t record = frame->fp;

	if (record - frame->sp > MAX_GUESSED_FRAME)
		return false;
	walk->has_guessed = true;
	walk->memo = NULL;
	frame->sp = record + 16;
#ifndef __x86_64__
	walk->knows_sp = false; /* the record lies at the bottom of a frame of unknown size */
#endif
	return load(walk, record + 8, &frame->pc) && load(walk, record, &frame->fp);
}

static __always_inline bool leave_signal(struct walk *walk)
{
#ifdef __x86_64__
	struct frame *frame = &walk->frame;
	uintptr_t saved = frame->sp + offsetof(ucontext_t, uc_mcontext.gregs);
	bool is_read = load(walk, saved + REG_RIP * sizeof(greg_t), &frame->pc) &&
		       load(walk, saved + REG_RSP * sizeof(greg_t), &frame->sp) &&
		       load(walk, saved + REG_RBP * sizeof(greg_t), &frame->fp);

	frame->pc++; /* as if it were a return address */
	return is_read;
#else
	return follow_frame_pointer(walk);
#endif
}

/*
 * Go has left the goroutine and the depth of its stack on the thread's own stack. A callback from C
 * may have moved the goroutine's stack, which keeps only the low bits of the frame pointer right.
 */
static __always_inline bool enter_goroutine(struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uintptr_t saved = frame->sp + control.ring->cgo_depth_at, depth, goroutine, top;

	walk->has_guessed = true;
	if (!load(walk, saved, &depth) || !load(walk, saved + 8, &goroutine) ||
	    !load(walk, goroutine + GOROUTINE_STACK_TOP_AT, &top))
		return false;
	frame->sp = top - depth;
	frame->fp = frame->sp + (frame->fp - frame->sp) % GOROUTINE_STACK_ALIGNMENT;
	return follow_frame_pointer(walk);
}

static __always_inline bool take_step(union step step, struct walk *walk)
{
	struct frame *frame = &walk->frame;
	uintptr_t base = frame->sp + step.offset;

	if (unlikely(step.kind == STEP_UNKNOWN || !walk->knows_sp))
		return follow_frame_pointer(walk);
	if (step.kind == STEP_FROM_FP) {
		base = frame->fp + step.offset;
		if (walk->fp_address)
			remember(walk, walk->fp_address, frame->fp);
		else if (walk->memo)
			walk->memo->fp = frame->fp;
	} else if (unlikely(step.kind != STEP_FROM_SP)) {
		walk->memo = NULL;
		if (step.kind == STEP_SIGNAL)
			return leave_signal(walk);
		if (step.kind == STEP_TO_GOROUTINE)
			return enter_goroutine(walk);
		if (step.kind != STEP_REALIGNED || !load(walk, frame->fp + step.offset, &base) ||
		    !load(walk, frame->fp, &frame->fp))
			return false;
	}
	if (unlikely(base <= frame->sp))
		return false;
	/* In an epilogue that a signal has interrupted, the table names slots that are popped. */
	if (step.fp_slot && base + step.fp_slot * 8L >= frame->sp) {
		walk->fp_address = base + step.fp_slot * 8L;
		if (!load(walk, walk->fp_address, &frame->fp))
			return false;
	}
	frame->sp = base;
	if (!load(walk, base + step.return_slot * 8L, &frame->pc))
		return false;
	remember(walk, base + step.return_slot * 8L, frame->pc);
	return true;
}

/* A constant @visit is inlined. @memo may be NULL. It gets its pc if the walk can be repeated. */
static __always_inline bool walk_stack(const struct frame *start, struct native_visitor *visitor,
				       typeof(visitor->visit) visit, struct stack_memo *memo)
{
	/* The caller's own frame is certainly readable. */
	struct walk walk = { *start, true, false, (start->sp - 1) >> PAGE_BITS, memo };
	uint64_t salt = (uint64_t)code_version() << 47;

	while ((walk.frame.pc &= CODE_MASK)) {
		union step step = step_at(walk.frame.pc, salt);

		if (!visit(visitor, walk.frame.pc, walk.frame.sp))
			return false;
		if (step.kind == STEP_OUTERMOST)
			break;
		if (!take_step(step, &walk))
			return false;
	}
	if (walk.memo)
		walk.memo->pc = start->pc;
	return true;
}

struct tracer {
	struct native_visitor native;
	struct trace trace;
	struct frame_visitor *visitor;
};

static __always_inline bool trace_frame(struct native_visitor *native, uintptr_t pc, uintptr_t sp)
{
	struct tracer *tracer = (struct tracer *)native;

	if (tracer->trace.depth == HEAP_MAX_DEPTH)
		return false;
	if (tracer->visitor)
		tracer->visitor->visit(tracer->visitor, pc);
	trace_add(&tracer->trace, pc);
	return true;
}

static __always_inline void trace_stack(const struct frame *start, struct trace *trace,
					struct frame_visitor *visitor, struct stack_memo *memo)
{
	struct tracer tracer = { .visitor = visitor };

	trace->cut = !walk_stack(start, &tracer.native, trace_frame, memo);
	trace->hash = tracer.trace.hash;
	trace->depth = tracer.trace.depth;
}

/*
 * It reads the words in the order of the walk, and stops at the first that differs, so it reads
 * nothing that a walk would not. But no read has to wait for the one before it.
 */
static inline bool memo_holds(const struct stack_memo *memo, const struct frame *start)
{
	const uint64_t *stack = (const uint64_t *)start->sp;

	if (memo->pc != start->pc || memo->sp != start->sp || (memo->fp && memo->fp != start->fp) ||
	    memo->code_version != code_version())
		return false;
	for (const uint64_t *word = memo->words; word < memo->words + memo->nr_words; word++) {
		if ((stack[*word >> MEMO_VALUE_BITS] ^ *word) << (64 - MEMO_VALUE_BITS))
			return false;
	}
	return true;
}

static __attribute__((noinline)) void trace_anew(const struct frame *start, struct trace *trace,
						 struct stack_memo *memo)
{
	if (memo) {
		memo->pc = memo->fp = memo->nr_words = 0;
		memo->sp = start->sp;
		memo->code_version = code_version();
	}
	trace_stack(start, trace, NULL, memo);
	if (memo) {
		memo->hash = trace->hash;
		memo->depth = trace->depth;
	}
}

void unwind(const struct frame *start, struct trace *trace, struct stack_memo *memos)
{
	struct stack_memo *memo =
		memos ? &memos[hash_top(hash_mix(start->pc, start->sp), MEMO_BITS)] : NULL;

	if (python_is_present())
		python_unwind(start, trace, NULL);
	else if (memo && memo_holds(memo, start))
		*trace = (struct trace){ memo->hash, memo->depth };
	else
		trace_anew(start, trace, memo);
}

void unwind_and_visit(const struct frame *start, struct trace *trace, struct frame_visitor *visitor)
{
	if (python_is_present())
		python_unwind(start, trace, visitor);
	else
		trace_stack(start, trace, visitor, NULL);
}

bool unwind_natively(const struct frame *start, struct native_visitor *visitor)
{
	return walk_stack(start, visitor, visitor->visit, NULL);
}

bool unwind_can_read(uintptr_t address, size_t size)
{
	uintptr_t page = address >> PAGE_BITS, last = (address + size - !!size) >> PAGE_BITS;

	while (page && page <= last && is_page_readable(page, true))
		page++;
	return page == last + 1;
}
