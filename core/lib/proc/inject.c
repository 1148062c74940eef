// SPDX-License-Identifier: GPL-2.0-only
#include <elf.h>
#include <linux/rseq.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include <memprof/error.h>

#include "core/lib/base/file.h"
#include "core/lib/proc/inject.h"

#define CALL_PATIENCE_NS (2 * NS_PER_SEC)
#define RED_ZONE 128
#define TEXT_SIZE 32

/* Requests and a register set that older headers lack. */
#define GET_RSEQ_CONFIGURATION 0x420f
#define GET_SYSCALL_USER_DISPATCH_CONFIG 0x4211
#define ARM_GUARDED_CONTROL_STACK 0x410

#ifdef __x86_64__

#define ERESTARTSYS 512
#define ERESTARTNOHAND 514
#define ERESTART_RESTARTBLOCK 516

const struct seccomp_data injector_own_call = { SYS_rt_sigprocmask,
						.args = { SIG_SETMASK, 4096, 0, 8 } };

/* None of it changes a flag or a vector register. */
static const char stub_code[INJECT_STUB_SIZE] =
	"\x0f\x05"		   /* syscall */
	"\xb8\x0e\0\0\0"	   /* mov $SYS_rt_sigprocmask, %eax */
	"\xbf\x02\0\0\0"	   /* mov $SIG_SETMASK, %edi */
	"\x48\x89\xe6"		   /* mov %rsp, %rsi */
	"\xba\0\0\0\0"		   /* mov $0, %edx */
	"\x41\xba\x08\0\0\0"	   /* mov $8, %r10d */
	"\x0f\x05"		   /* syscall */
	"\x58\x58\x5f\x5e\x5a"	   /* pop the mask, %rax, %rdi, %rsi and %rdx */
	"\x41\x5a\x41\x58\x41\x59" /* pop %r10, %r8 and %r9 */
	"\x59\x41\x5b"		   /* pop %rcx and %r11 */
	"\xc2\xa0\x00";		   /* ret $(TEXT_SIZE + RED_ZONE) */

struct frame {
	u64 mask, rax, rdi, rsi, rdx, r10, r8, r9, rcx, r11, rip;
	char text[TEXT_SIZE];
};

static bool is_in_call(const struct tracee *tracee, const struct user_regs_struct *registers)
{
	return (s64)registers->orig_rax >= 0;
}

static bool has_shadow_stack(const struct injector *injector)
{
	auto_buf struct buf status = {};

	file_read(&status, "/proc/%d/status", injector->thread->tid);
	return strstr(buf_string(&status), "x86_Thread_features:\tshstk");
}

static int save_vectors(struct injector *injector)
{
	return 0;
}

static u64 fill_frame(const struct injector *injector, struct frame *frame)
{
	const struct user_regs_struct *r = &injector->thread->registers;
	s64 error = is_in_call(injector->tracee, r) ? -(s64)r->rax : 0;

	*frame = (struct frame){ injector->signal_mask,
				 r->rax,
				 r->rdi,
				 r->rsi,
				 r->rdx,
				 r->r10,
				 r->r8,
				 r->r9,
				 r->rcx,
				 r->r11,
				 r->rip };
	/* The kernel would have restarted the call on its way back to the program. */
	if ((error >= ERESTARTSYS && error <= ERESTARTNOHAND) || error == ERESTART_RESTARTBLOCK) {
		frame->rax = error == ERESTART_RESTARTBLOCK ? SYS_restart_syscall : r->orig_rax;
		frame->rip -= 2;
	}
	return r->rsp - RED_ZONE - sizeof(*frame);
}

static void load_call(struct user_regs_struct *registers, const struct seccomp_data *call)
{
	registers->orig_rax = -1;
	registers->rax = call->nr;
	registers->rdi = call->args[0];
	registers->rsi = call->args[1];
	registers->rdx = call->args[2];
	registers->r10 = call->args[3];
	registers->r8 = call->args[4];
	registers->r9 = call->args[5];
}

#define RESULT rax

#else

#define SVC 0xd4000001
#define SVE_IS_LIVE 1
#define BRANCH_TYPE_BITS 0xc00

const struct seccomp_data injector_own_call = { SYS_rt_sigreturn };

/* No branch can restore every register, so the frame is that of a signal. */
static const u32 stub_code[INJECT_STUB_SIZE / 4] = {
	SVC,
	0xd2800008 | SYS_rt_sigreturn << 5, /* mov x8 */
	SVC,
};

/* The kernel reads no further than the empty record after the vector registers. */
struct frame {
	siginfo_t info;
	u8 context[offsetof(ucontext_t, uc_mcontext.__reserved)];
	struct fpsimd_context vectors;
	u64 end[2];
	char text[TEXT_SIZE];
};

/* For a call that is to be restarted, the kernel has already moved back to the instruction. */
static bool is_in_call(const struct tracee *tracee, const struct user_regs_struct *registers)
{
	u32 code[2];

	return process_memory_read(tracee->memory_fd, registers->pc - 4, code, sizeof(code)) &&
	       (code[0] == SVC || code[1] == SVC);
}

static bool has_shadow_stack(const struct injector *injector)
{
	u64 state[3] = {};

	ptrace(PTRACE_GETREGSET, injector->thread->tid, (long)ARM_GUARDED_CONTROL_STACK,
	       &(struct iovec){ state, sizeof(state) });
	return state[0];
}

static bool has_live_vectors(int tid, long set)
{
	struct {
		u32 size, max_size;
		u16 length, max_length, flags, reserved;
	} header = {};

	ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){ &header, sizeof(header) });
	return header.flags & SVE_IS_LIVE && header.size > sizeof(header);
}

/* A system call discards the scalable vector registers. */
static int save_vectors(struct injector *injector)
{
	int tid = injector->thread->tid;

	if (!is_in_call(injector->tracee, &injector->thread->registers) &&
	    (has_live_vectors(tid, NT_ARM_SVE) || has_live_vectors(tid, NT_ARM_SVE + 6)))
		return mp_error(EAGAIN, "none of its threads has stopped in a system call");
	return ptrace(PTRACE_GETREGSET, tid, (long)NT_PRFPREG,
		      &(struct iovec){ &injector->vectors, sizeof(injector->vectors) }) ?
		       -errno :
		       0;
}

static u64 fill_frame(const struct injector *injector, struct frame *frame)
{
	const struct user_regs_struct *registers = &injector->thread->registers;
	/* With flags that make no sense, the kernel leaves the alternate stack as it is. */
	ucontext_t context = { .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE };

	memcpy(&context.uc_sigmask, &injector->signal_mask, sizeof(u64));
	memcpy(context.uc_mcontext.regs, registers->regs, sizeof(registers->regs));
	context.uc_mcontext.sp = registers->sp;
	context.uc_mcontext.pc = registers->pc;
	context.uc_mcontext.pstate = registers->pstate;
	*frame = (struct frame){ .vectors = { { FPSIMD_MAGIC, sizeof(frame->vectors) },
					      injector->vectors.fpsr,
					      injector->vectors.fpcr } };
	memcpy(frame->context, &context, sizeof(frame->context));
	memcpy(frame->vectors.vregs, injector->vectors.vregs, sizeof(frame->vectors.vregs));
	return (registers->sp - RED_ZONE - sizeof(*frame)) & ~UINT64_C(15);
}

static void load_call(struct user_regs_struct *registers, const struct seccomp_data *call)
{
	memcpy(registers->regs, call->args, sizeof(call->args));
	registers->regs[8] = call->nr;
	registers->pstate &= ~BRANCH_TYPE_BITS;
}

#define RESULT regs[0]

#endif

/* The kernel aborts such a sequence only if the thread goes straight back to it. */
static bool is_in_restartable_sequence(const struct tracee *tracee,
				       const struct tracee_thread *thread)
{
	struct rseq_cs sequence;
	u64 area[3] = {}, address;

	ptrace(GET_RSEQ_CONFIGURATION, thread->tid, sizeof(area), area);
	return *area &&
	       process_memory_read(tracee->memory_fd, *area + offsetof(struct rseq, rseq_cs),
				   &address, sizeof(address)) &&
	       address &&
	       process_memory_read(tracee->memory_fd, address, &sequence, sizeof(sequence)) &&
	       thread->registers.TRACEE_PC - sequence.start_ip < sequence.post_commit_offset;
}

int injector_init(struct injector *injector, struct tracee *tracee)
{
	u64 dispatch[4] = {};

	*injector = (struct injector){ tracee };
	vec_for_each(thread, &tracee->threads) {
		if (is_in_call(tracee, &thread->registers)) {
			injector->thread = thread;
			break;
		}
		if (!injector->thread && !is_in_restartable_sequence(tracee, thread))
			injector->thread = thread;
	}
	if (!injector->thread)
		return mp_error(EAGAIN,
				"none of its threads has stopped outside a critical section");
	if (has_shadow_stack(injector))
		return mp_error(ENOTSUP, "it has a shadow stack");
	ptrace(GET_SYSCALL_USER_DISPATCH_CONFIG, injector->thread->tid, sizeof(dispatch), dispatch);
	if (*dispatch)
		return mp_error(ENOTSUP, "it emulates its system calls");
	return save_vectors(injector);
}

static int set_signal_mask(const struct injector *injector, u64 mask)
{
	return ptrace(PTRACE_SETSIGMASK, injector->thread->tid, sizeof(mask), &mask) ? -errno : 0;
}

static int aim_at_stub(const struct injector *injector, const struct seccomp_data *call)
{
	struct user_regs_struct registers = injector->thread->registers;

	load_call(&registers, call);
	registers.TRACEE_PC = injector->stub;
	registers.TRACEE_SP = injector->frame;
	return tracee_set_registers(injector->thread->tid, &registers);
}

int injector_begin(struct injector *injector, u64 stub, const char *text)
{
	int tid = injector->thread->tid;
	struct frame frame;

	if (ptrace(PTRACE_GETSIGMASK, tid, sizeof(u64), &injector->signal_mask))
		return -errno;
	injector->stub = stub;
	injector->frame = fill_frame(injector, &frame);
	injector->text = injector->frame + offsetof(struct frame, text);
	copy_string(frame.text, text);
	_Static_assert(sizeof(frame) <= sizeof(injector->covered), "the frame's place is saved");
	if (process_memory_read(injector->tracee->memory_fd, injector->frame, injector->covered,
				sizeof(frame)))
		injector->covered_size = sizeof(frame);
	/* Unlike /proc/PID/mem, this does not write to the guard of a full stack. */
	if (process_vm_writev(tid, &(struct iovec){ &frame, sizeof(frame) }, 1,
			      &(struct iovec){ (void *)injector->frame, sizeof(frame) }, 1,
			      0) != sizeof(frame))
		return mp_error(EAGAIN, "the stack of its thread %d has too little free space",
				tid);
	if (!process_memory_write(injector->tracee->memory_fd, stub, stub_code, sizeof(stub_code)))
		return mp_error(EPERM, "the kernel does not let memprof write to its code");
	return 0;
}

s64 injector_call(struct injector *injector, const struct seccomp_data *call)
{
	int tid = injector->thread->tid, err = aim_at_stub(injector, call);
	u64 deadline_ns = now_ns() + CALL_PATIENCE_NS;
	struct user_regs_struct registers;

	/* The signals are blocked only while the thread is bound to restore its mask. */
	if (!err && !injector->is_diverted) {
		injector->is_diverted = true;
		err = set_signal_mask(injector, UINT64_MAX);
	}
	err = err ?: tracee_run_to_call(tid, deadline_ns);
	err = err ?: tracee_run_to_call(tid, deadline_ns);
	if (err || ptrace(PTRACE_GETREGSET, tid, (long)NT_PRSTATUS,
			  &(struct iovec){ &registers, sizeof(registers) }))
		return err ?: -errno;
	return (s64)registers.RESULT;
}

static int restore_thread(const struct injector *injector)
{
	int err, tid = injector->thread->tid;

	/* From there the kernel restarts the thread's own call, as if nothing had come between. */
	if (ptrace(PTRACE_INTERRUPT, tid, 0, 0) || ptrace(PTRACE_CONT, tid, 0, 0))
		return -errno;
	err = tracee_await_interrupt(tid, now_ns() + CALL_PATIENCE_NS);
	err = err ?: set_signal_mask(injector, injector->signal_mask);
	return err ?: tracee_set_registers(tid, &injector->thread->registers);
}

int injector_end(struct injector *injector)
{
	int err = injector->is_diverted ? restore_thread(injector) : 0;

	if (!err && injector->covered_size)
		process_memory_write(injector->tracee->memory_fd, injector->frame,
				     injector->covered, injector->covered_size);
	injector->is_diverted = false;
	injector->covered_size = 0;
	return err;
}
