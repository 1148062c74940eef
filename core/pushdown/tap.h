/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A tap is an event source that a BPF program handles. This file has its code generator, its memory
 * on each CPU, and the records that it sends.
 */
#ifndef MEMPROF_CORE_PUSHDOWN_TAP_H
#define MEMPROF_CORE_PUSHDOWN_TAP_H

#include "core/pushdown/fields.h"
#include "core/pushdown/pushdown.h"

enum {
	TAP_MAX_TABLES = 16,
	TAP_MAX_WORDS = 32, /* that tell groups apart */
	TAP_MAX_SUMS = 32,

	/* Registers, and places on the stack. */
	TAP_CPU = BPF_REG_7,   /* struct tap_cpu */
	TAP_TABLE = BPF_REG_8, /* of the present interval */
	TAP_NOW_SLOT = -16,
	TAP_KEY_SLOT = -24,
	TAP_SPARE_SLOT = -32,
};

enum message_kind {
	MESSAGE_RECORD,
	MESSAGE_FIRST, /* of a group */
	MESSAGE_SLOW_PAIR,
	MESSAGE_START, /* that found no room */
};

/* What precedes the payload of a record that a tap sends. */
struct tap_message {
	u64 kind;
	u64 size;  /* of the payload */
	u64 epoch; /* the number of the interval */
	u64 value; /* where the group is in its struct tap_cpu, or the key of a pair */
};

/* The kernel never runs one program twice at once on a CPU, so nothing here needs to be atomic. */
struct tap_cpu {
	/* memprof writes these. */
	u64 start_ns, stop_ns;	    /* the latter is 0 while the program is to be idle */
	u64 passes_faults;	    /* on to their perf events, as if there were no program */
	u64 epochs[TAP_MAX_TABLES]; /* the interval for which each table is ready */

	u64 is_busy; /* it has read the time, and may be writing to a table */
	u64 nr_faults;
	u64 words[TAP_MAX_WORDS], sums[TAP_MAX_SUMS];
	struct tap_message message; /* then the job's own part, the payload, and the tables */
};

#define TAP_AT(member) ((int)offsetof(struct tap_cpu, member))

struct tap;

/* What a tap does with the events that pass its filter. A tap without a job sends them all. */
struct tap_job {
	const char *name; /* for --explain */
	/* Appends its code, and sets the tap's table_size. Returns why it cannot, or NULL. */
	const char *(*put)(struct tap *tap, struct mp_bpf_code *code);
	/* Makes its maps, between a trial of put() and the real one. */
	int (*open)(struct tap *tap, size_t max_table_size);
	int (*receive)(struct tap *tap, const struct mp_record *record);
	/* Hands over what a table holds. If the table is complete, it also clears it. */
	int (*collect)(struct tap *tap, int cpu, size_t table, bool is_complete);
	/* Frees and closes what open() has made. */
	void (*close)(struct tap *tap);
};

struct tap {
	struct relay relay;
	struct pushdown *pushdown;
	struct source *source, *outlet;
	struct tap_terms terms;
	struct event_fields fields;
	struct expr_plan plans[2]; /* as in struct kernel_filter */
	struct hook *hook;	   /* NULL while the source takes its own samples */

	const struct tap_job *offer, *job;
	const char *why_no_job;
	struct groups *groups;
	struct pairing *pairing;
	struct mp_paired_input paired;

	struct shared_array cpus;
	int outlets_fd;
	size_t nr_cpus, cpu_size;
	size_t job_size; /* of the job's part of a message */
	size_t nr_tables, table_size;
	u64 epochs[TAP_MAX_TABLES];
	s64 unseen_faults;
	bool is_collected; /* for the last time */

	/* Of the record that is being delivered. */
	struct tap_message message;
	const char *job_part;
};

static inline int tap_payload_offset(const struct tap *tap)
{
	return (int)(sizeof(struct tap_cpu) + tap->job_size);
}

static inline size_t tap_table_offset(const struct tap *tap, size_t table)
{
	return roundup(tap_payload_offset(tap) + tap->fields.max_size, 64) +
	       table * tap->table_size;
}

static inline struct tap_cpu *tap_cpu(const struct tap *tap, int cpu)
{
	return (void *)(tap->cpus.memory + cpu * tap->cpu_size);
}

static inline void *tap_table(const struct tap *tap, int cpu, size_t table)
{
	return (char *)tap_cpu(tap, cpu) + tap_table_offset(tap, table);
}

/* tap_code.c */

/* Appends all its code, and fills in its plans. Returns why it cannot, or NULL. */
const char *tap_put(struct tap *tap, struct mp_bpf_code *code);

/* Sets TAP_TABLE, or jumps to @no_table if memprof has not yet emptied it for this interval. */
void tap_put_table(const struct tap *tap, struct mp_bpf_code *code, code_jumps *no_table);

/* Writes the payload; and sends the message, after which R0 is 0 unless the ring was full. */
const char *tap_put_payload(const struct tap *tap, struct mp_bpf_code *code);
void tap_put_send(const struct tap *tap, struct mp_bpf_code *code);

/* tap.c */

/* Makes its maps. Fails with a negative errno and no message. */
int tap_open(struct tap *tap, size_t max_bytes);

/* Has the program stand in for the source's samples. */
int tap_commit(struct tap *tap);

void tap_start(struct tap *tap, u64 stop_ns);
void tap_stop(struct tap *tap);

/* Waits until the runs of the program that had begun have ended. */
void tap_await_idle(const struct tap *tap);

/* Passes a record to the node, as the stream would have. */
int tap_deliver(const struct tap *tap, const struct mp_record *record);

int tap_collect(struct tap *tap, u64 end_ns, bool is_last);
void tap_close(struct tap *tap);

/* groups.c */

extern const struct tap_job groups_job;
int groups_new(struct tap *tap, const struct mp_grouping *grouping);
void groups_measure(struct tap *tap);
void groups_free(struct groups *groups);

/* pairs.c */

extern const struct tap_job pairs_job;
struct pairing *pairing_new(const struct mp_pairing *offer);
/* Pairs that have begun by now may span lost events. */
void pairing_doubt(struct pairing *pairing);
/* Gives the node what collect() has gathered from all taps. */
int pairing_report(struct pairing *pairing, const struct mp_node *node);
void pairing_free(struct pairing *pairing);

#endif
