// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rows are summed by the process's name. Unlike a pid, a name outlasts its processes, so its
 * counters only rise, and a process that lives between two scrapes is in them.
 */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>

#include "core/lib/base/error.h"
#include "core/lib/base/hash.h"
#include "core/lib/base/library_path.h"
#include "core/lib/base/tcp_address.h"
#include "plugins/prometheus/interface.h"
#include "profilers/mem-window/cgroup_series.h"
#include "profilers/mem-window/exporter.h"
#include "profilers/mem-window/exposition.h"

enum {
	MAX_SCRAPERS = 16
};

/* Longer than the name of any process. */
#define OVERFLOW_NAME "(all other names)"

/* Stands for the number of processes, which is no metric of a row. */
#define PROCESS_COUNT NR_METRICS

/*
 * What Prometheus calls each metric. The lines of one name stand together, and the first has the
 * help. A name that has one line and no help gets the help of its metric.
 */
static const struct series_kind {
	const char *name, *label;
	enum metric metric;
	const char *help;
} series_kinds[] = {
	{ "faults_total", "type=\"minor\"", METRIC_MINOR_FAULTS, "Page faults" },
	{ "faults_total", "type=\"major\"", METRIC_MAJOR_FAULTS },
	{ "mapping_faults_total", "mapping=\"anon\"", METRIC_ANON_FAULTS,
	  "Page faults, by the kind of mapping" },
	{ "mapping_faults_total", "mapping=\"file\"", METRIC_FILE_FAULTS },
	{ "mapping_faults_total", "mapping=\"unclassified\"", METRIC_UNCLASSIFIED_FAULTS },
	{ "shared_faults_total", NULL, METRIC_SHARED_FAULTS },
	{ "write_faults_total", NULL, METRIC_WRITE_FAULTS },
	{ "instruction_faults_total", NULL, METRIC_INSTRUCTION_FAULTS },
	{ "calls_total", "call=\"mmap\"", METRIC_MMAP_CALLS, "Successful memory calls" },
	{ "calls_total", "call=\"munmap\"", METRIC_MUNMAP_CALLS },
	{ "calls_total", "call=\"mprotect\"", METRIC_MPROTECT_CALLS },
	{ "calls_total", "call=\"mremap\"", METRIC_MREMAP_CALLS },
	{ "calls_total", "call=\"madvise\"", METRIC_MADVISE_CALLS },
	{ "calls_total", "call=\"brk\"", METRIC_BRK_CALLS },
	{ "call_bytes_total", "call=\"mmap\"", METRIC_MMAP_BYTES,
	  "The lengths given to memory calls, and how far brk moved the break" },
	{ "call_bytes_total", "call=\"munmap\"", METRIC_MUNMAP_BYTES },
	{ "call_bytes_total", "call=\"mprotect\"", METRIC_MPROTECT_BYTES },
	{ "call_bytes_total", "call=\"mremap\"", METRIC_MREMAP_BYTES },
	{ "call_bytes_total", "call=\"madvise\"", METRIC_MADVISE_BYTES },
	{ "call_bytes_total", "call=\"brk_growth\"", METRIC_BRK_GROWTH_BYTES },
	{ "call_bytes_total", "call=\"brk_shrink\"", METRIC_BRK_SHRINK_BYTES },
#define SCALED ", estimated unless the coverage is 1"
	{ "llc_accesses_total", "access=\"load\"", METRIC_LLC_LOADS,
	  "Accesses that reached the last-level cache" SCALED },
	{ "llc_accesses_total", "access=\"store\"", METRIC_LLC_STORES },
	{ "llc_accesses_total", "access=\"data\"", METRIC_LLC_ACCESSES },
	{ "llc_misses_total", "access=\"load\"", METRIC_LLC_LOAD_MISSES,
	  "Misses of the last-level cache" SCALED },
	{ "llc_misses_total", "access=\"store\"", METRIC_LLC_STORE_MISSES },
	{ "llc_misses_total", "access=\"data\"", METRIC_LLC_MISSES },
	{ "tlb_accesses_total", "access=\"load\"", METRIC_DTLB_LOADS,
	  "Accesses through the data and instruction TLBs" SCALED },
	{ "tlb_accesses_total", "access=\"store\"", METRIC_DTLB_STORES },
	{ "tlb_accesses_total", "access=\"data\"", METRIC_DTLB_ACCESSES },
	{ "tlb_accesses_total", "access=\"fetch\"", METRIC_ITLB_LOADS },
	{ "tlb_misses_total", "access=\"load\"", METRIC_DTLB_LOAD_MISSES,
	  "Misses of the data and instruction TLBs" SCALED },
	{ "tlb_misses_total", "access=\"store\"", METRIC_DTLB_STORE_MISSES },
	{ "tlb_misses_total", "access=\"data\"", METRIC_DTLB_MISSES },
	{ "tlb_misses_total", "access=\"fetch\"", METRIC_ITLB_LOAD_MISSES },
	{ "cycles_total", NULL, METRIC_CYCLES, "CPU cycles" SCALED },
	{ "instructions_total", NULL, METRIC_INSTRUCTIONS, "Instructions retired" SCALED },
	{ "processes", NULL, PROCESS_COUNT,
	  "Processes that were alive at the end of the last window" },
	{ "resident_bytes", "kind=\"anon\"", METRIC_RSS_ANON_BYTES,
	  "Resident memory; a shared page counts for each process" },
	{ "resident_bytes", "kind=\"file\"", METRIC_RSS_FILE_BYTES },
	{ "resident_bytes", "kind=\"shmem\"", METRIC_RSS_SHMEM_BYTES },
	{ "swap_bytes", NULL, METRIC_SWAP_BYTES },
	{ "working_set_bytes", NULL, METRIC_WSS_BYTES,
	  "Resident memory that was used in the last window" },
};

struct series {
	struct buf label;
	u64 born_in_window, seen_ns;
	bool has_living, has_expired;
	u64 values[ARRAY_SIZE(series_kinds)]; /* each may be MP_MISSING */
	u64 uncounted_ns[NR_HARDWARE_COUNTS]; /* run time for which no count stands yet */
};

struct scraper {
	u64 address_hash;
	u64 nr_windows; /* at its last scrape */
};

struct exporter {
	struct exporter_options options;
	const struct metrics_server *server;
	void *handle;
	struct metrics_page page;
	int fd; /* the listening socket, until the server takes it over */
	const char *backend;
	struct cgroup_series cgroups; /* only the server's thread uses it */

	pthread_mutex_t lock; /* protects the members below; never held during network I/O */
	struct map by_name;   /* struct series */
	struct mp_reading hardware[NR_HARDWARE_COUNTS];
	u64 nr_windows, measured_ns, lost;
	struct scraper scrapers[MAX_SCRAPERS];
	size_t nr_scrapers_seen;
};

static bool is_counter(const struct series_kind *kind)
{
	return kind->metric != PROCESS_COUNT && !metric_is_level(kind->metric);
}

static void series_free(void *series)
{
	buf_fini(&((struct series *)series)->label);
	free(series);
}

static bool has_expired(const void *series)
{
	return ((const struct series *)series)->has_expired;
}

/* Forgets the levels of the last window, and the names that have long had no row. */
static void begin_window(struct exporter *exporter, u64 start_ns)
{
	struct series *series;

	exporter->nr_windows++;
	map_for_each(series, &exporter->by_name) {
		series->has_living = false;
		series->has_expired = start_ns - series->seen_ns >= exporter->options.expiry_ns;
	}
	map_sweep(&exporter->by_name, has_expired, series_free);
}

/* The key is the hash of the label, because two names may have the same escaped form. */
static struct series *find_series(struct exporter *exporter, const char *comm, bool may_add)
{
	auto_buf struct buf label = {};
	struct series *series;
	u64 key;

	put_label(&label, "comm", comm);
	key = hash_bytes(0, label.data, label.size);
	series = map_get(&exporter->by_name, key);
	if (series || !may_add || label.failed)
		return series;
	series = map_ensure(&exporter->by_name, key, sizeof(*series));
	if (!series)
		return NULL;
	*series = (struct series){ label, exporter->nr_windows };
	label = (struct buf){};
	array_for_each(value, series->values)
		*value = MP_MISSING;
	return series;
}

static void add_count(u64 *sum, u64 count)
{
	if (count != MP_MISSING)
		*sum = (*sum == MP_MISSING ? 0 : *sum) + count;
}

/* If one process lacks a level, the sum is missing too. */
static void add_level(u64 *sum, u64 level, bool is_first)
{
	if (is_first || level == MP_MISSING)
		*sum = level;
	else if (*sum != MP_MISSING)
		*sum += level;
}

/*
 * A process that runs briefly may miss a counter's turn. The next count of its name then stands for
 * that time too, or else the sum would be too low.
 */
static u64 hardware_increase(struct series *series, const struct window_tally *tally, size_t count)
{
	struct mp_reading reading = tally->hardware[count];

	reading.enabled_ns += series->uncounted_ns[count];
	series->uncounted_ns[count] = reading.running_ns ? 0 : reading.enabled_ns;
	return reading_scaled(&reading);
}

static int add_row(struct exporter *exporter, const struct window_entry *entry,
		   const struct window_row *row, u32 counted)
{
	const char *comm = entry->comm;
	size_t nr_names = exporter->by_name.nr - !!find_series(exporter, OVERFLOW_NAME, false);
	struct series *series =
		find_series(exporter, comm, nr_names < exporter->options.max_names) ?:
			find_series(exporter, OVERFLOW_NAME, true);
	bool lives =
		!row->exited && row->memory.rss_bytes != MP_MISSING && !row->memory.approximate;

	if (!series)
		return -ENOMEM;
	array_for_each(kind, series_kinds) {
		u64 *sum = &series->values[kind - series_kinds];
		u64 value = kind->metric == PROCESS_COUNT ? 1 : row_value(row, kind->metric);

		/* A total that is only the sum of two other series would be counted twice. */
		if (is_counter(kind) && !isnan(row_coverage(row, kind->metric))) {
			size_t count = metric_hardware_count(kind->metric);

			value = counted >> count & 1 ?
					hardware_increase(series, &entry->tally, count) :
					MP_MISSING;
		}
		if (is_counter(kind))
			add_count(sum, value);
		else if (lives)
			add_level(sum, value, !series->has_living);
	}
	series->has_living |= lives;
	series->seen_ns = row->end_ns;
	return 0;
}

static void put_sample(struct buf *out, const struct series_kind *kind, const struct series *series,
		       u64 value)
{
	buf_puts(out, "memprof_");
	buf_puts(out, kind->name);
	buf_putc(out, '{');
	buf_put(out, series->label.data, series->label.size);
	if (kind->label) {
		buf_putc(out, ',');
		buf_puts(out, kind->label);
	}
	buf_puts(out, "} ");
	buf_put_decimal(out, value, 1);
	buf_putc(out, '\n');
}

/* A series that began after window @known shows counters of 0. */
static void put_series(const struct exporter *exporter, struct buf *out, u64 known)
{
	const struct series *series;
	const char *help = NULL; /* until it has been written */

	array_for_each(kind, series_kinds) {
		bool counter = is_counter(kind);

		help = kind->help ?: kind->label ? help : metric_help(kind->metric);
		map_for_each(series, &exporter->by_name) {
			u64 value = series->values[kind - series_kinds];

			if (value == MP_MISSING || !(counter || series->has_living))
				continue;
			if (help)
				put_header(out, kind->name, counter ? "counter" : "gauge",
					   take(help));
			put_sample(out, kind, series,
				   counter && series->born_in_window > known ? 0 : value);
		}
	}
}

/*
 * rate() misses the first value of a series, and a short-lived program has no other value. So
 * each scraper first sees a new series as 0. Returns the number of windows at its previous scrape.
 */
static u64 note_scrape(struct exporter *exporter, const char *address)
{
	struct scraper now = { hash_bytes(0, address, strlen(address)), exporter->nr_windows };

	array_for_each(scraper, exporter->scrapers) {
		u64 known = scraper->nr_windows;

		if (scraper->address_hash == now.address_hash) {
			*scraper = now;
			return known;
		}
	}
	exporter->scrapers[exporter->nr_scrapers_seen++ % MAX_SCRAPERS] = now;
	return now.nr_windows;
}

static void put_coverage(const struct exporter *exporter, struct buf *out, const char *name,
			 const char *help, bool running)
{
	for (int i = 0; i < NR_HARDWARE_COUNTS; i++) {
		const struct mp_reading *reading = &exporter->hardware[i];

		if (!reading->enabled_ns)
			continue;
		if (help)
			put_header(out, name, "counter", take(help));
		buf_printf(out, "memprof_%s{event=\"%s\"}", name, metric_name(hardware_metric(i)));
		put_seconds(out, running ? reading->running_ns : reading->enabled_ns);
	}
}

static void put_quality(const struct exporter *exporter, struct buf *out)
{
	put_header(out, "info", "gauge", "The version of memprof, and its method of measuring");
	buf_printf(out, "memprof_info{version=\"%s\",backend=\"%s\"} 1\n", MEMPROF_VERSION,
		   exporter->backend);
	put_header(out, "measured_seconds_total", "counter",
		   "The total length of all windows so far");
	buf_puts(out, "memprof_measured_seconds_total");
	put_seconds(out, exporter->measured_ns);
	put_header(out, "lost_records_total", "counter",
		   "Events and threads that were lost, and so are missing from the other metrics");
	buf_printf(out, "memprof_lost_records_total %" PRIu64 "\n", exporter->lost);
	put_coverage(exporter, out, "pmu_enabled_seconds_total",
		     "The time for which a hardware event was enabled", false);
	put_coverage(exporter, out, "pmu_running_seconds_total",
		     "The time for which a hardware event was counted", true);
}

/* On the server's thread. */
static char *render(void *context, const char *scraper, size_t *size)
{
	struct exporter *exporter = context;
	auto_buf struct buf page = {};

	pthread_mutex_lock(&exporter->lock);
	put_quality(exporter, &page);
	put_series(exporter, &page, scraper ? note_scrape(exporter, scraper) : UINT64_MAX);
	pthread_mutex_unlock(&exporter->lock);
	cgroup_series_put(&exporter->cgroups, &page, exporter->options.max_names);
	*size = page.size;
	return page.failed ? NULL : take(page.data);
}

static int load_server(struct exporter *exporter)
{
	auto_buf struct buf path = {};
	void *library;

	library_path_put(&path, METRICS_SERVER_FILE);
	library = dlopen(buf_string(&path), RTLD_NOW);
	exporter->server = library ? dlsym(library, METRICS_SERVER_SYMBOL) : NULL;
	if (!exporter->server)
		return mp_error(
			ENOENT,
			"%s; the server needs libmicrohttpd, and the plugins in memprof's lib/ folder",
			dlerror());
	return 0;
}

static int listen_on(struct exporter *exporter, const char *address)
{
	struct addrinfo *found;
	int fd, err = tcp_address_resolve(address, &found);

	if (err)
		return err;
	fd = exporter->fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN))
		err = mp_error(errno, "cannot listen on %s: %m; choose %s", address,
			       errno == EADDRINUSE || errno == EACCES ?
				       "another port" :
				       "an address of this machine");
	freeaddrinfo(found);
	return err;
}

int exporter_open(struct exporter **out, const struct exporter_options *options,
		  const struct mp_target *target)
{
	struct exporter *exporter = *out = malloc(sizeof(*exporter));
	int err;

	if (!exporter)
		return -ENOMEM;
	*exporter = (struct exporter){
		.options = *options,
		.page = { render, exporter },
		.fd = -1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	err = listen_on(exporter, options->address) ?: load_server(exporter);
	err = err ?: cgroup_series_init(&exporter->cgroups, target);
	return err ? error_context(err, "--prometheus") : 0;
}

int exporter_start(struct exporter *exporter, const char *backend)
{
	char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
	struct sockaddr_storage address;
	socklen_t size = sizeof(address);

	if (!getsockname(exporter->fd, (struct sockaddr *)&address, &size))
		getnameinfo((struct sockaddr *)&address, size, host, sizeof(host), port,
			    sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	exporter->backend = backend;
	exporter->handle = exporter->server->start(exporter->fd, &exporter->page);
	/* The server may have closed the socket even if it failed. */
	exporter->fd = -1;
	if (!exporter->handle)
		return mp_error(errno ?: EIO, "--prometheus: cannot start the server: %m");
	mp_note(strchr(host, ':') ? "serving http://[%s]:%s/metrics" :
				    "serving http://%s:%s/metrics",
		host, port);
	return 0;
}

void exporter_free(struct exporter *exporter)
{
	if (!exporter)
		return;
	if (exporter->handle)
		exporter->server->stop(exporter->handle);
	close_fd(&exporter->fd);
	map_fini(&exporter->by_name, series_free);
	cgroup_series_fini(&exporter->cgroups);
	free(exporter);
}

int exporter_add_window(struct exporter *exporter, const entry_vec *entries,
			const struct measured_metrics *measured, u64 start_ns, u64 end_ns, u64 lost)
{
	int err = 0;

	pthread_mutex_lock(&exporter->lock);
	begin_window(exporter, start_ns);
	vec_for_each(entry, entries) {
		struct window_row row = { .end_ns = end_ns };

		row_from_entry(&row, *entry, measured);
		err = err ?: add_row(exporter, *entry, &row, measured->hardware);
		for (int i = 0; i < NR_HARDWARE_COUNTS; i++)
			reading_add(&exporter->hardware[i], &(*entry)->tally.hardware[i]);
	}
	exporter->measured_ns += end_ns - start_ns;
	exporter->lost = lost;
	pthread_mutex_unlock(&exporter->lock);
	return err;
}
