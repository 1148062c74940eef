"""mem-window's hardware counts on each family of CPU. The stand-in's counts are nanoseconds."""

import csv
import io
import re

import pytest

import pmu

WINDOW = "memprof mem-window --format json -i 60000"
SPIN = "workload spin 150000000"
# An ordinary user has no BPF, and so counts on the target's own threads.
AS_USER = "workload as 1000"
HARDWARE = """llc_loads llc_load_misses llc_stores llc_store_misses llc_accesses llc_misses
    dtlb_loads dtlb_load_misses dtlb_stores dtlb_store_misses dtlb_accesses dtlb_misses itlb_loads
    itlb_load_misses cycles instructions""".split()
TOTALS = {"llc_accesses", "llc_misses", "dtlb_accesses", "dtlb_misses"}
CPU = {"cycles", "instructions"}
ON_INTEL = set(HARDWARE) - {"itlb_loads"}
ON_ZEN = TOTALS | CPU | {"itlb_load_misses"}
ON_ARM = ON_ZEN | {"itlb_loads"}

WALKS = [f"{name}_MISSES.WALK_COMPLETED" for name in ("DTLB_LOAD", "DTLB_STORE", "ITLB")]
LARGE_CORE = ["MEM_LOAD_RETIRED.L2_MISS", "MEM_LOAD_RETIRED.L3_MISS", "MEM_INST_RETIRED.ALL_LOADS",
              "MEM_INST_RETIRED.ALL_STORES", *WALKS]
STORES = ["OCR.DEMAND_RFO.ANY_RESPONSE", "OCR.DEMAND_RFO.L3_MISS"]
SMALL_CORE = ["OCR.DEMAND_DATA_RD.ANY_RESPONSE", "OCR.DEMAND_DATA_RD.L3_MISS", *STORES,
              "MEM_UOPS_RETIRED.ALL_LOADS", "MEM_UOPS_RETIRED.ALL_STORES", *WALKS]
ZEN2_MEMORY = "+".join(f"LS_REFILLS_FROM_SYS.LS_MABRESP_{source}"
                       for source in ("LCL_DRAM", "RMT_CACHE", "RMT_DRAM"))
ZEN4_MEMORY = "+".join(f"DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM.{source}" for source in (
    "NEAR_CACHE_NEAR_FAR", "DRAM_IO_NEAR", "FAR_CACHE_NEAR_FAR", "DRAM_IO_FAR", "ALT_MEM_NEAR_FAR"))
DISPATCH = "LS_DISPATCH.LD_DISPATCH+LS_DISPATCH.STORE_DISPATCH+LS_DISPATCH.LD_ST_DISPATCH"
ZEN_WALKS = "+".join(f"L1_DTLB_MISS.TLB_RELOAD_{page}_MISS"
                     for page in ("4K_L2", "COALESCED_PAGE", "2M_L2", "1G_L2"))
EVENTS = {
    "skylake": {"cpu": [*LARGE_CORE, "OFFCORE_RESPONSE.DEMAND_RFO.ANY_RESPONSE",
                        "OFFCORE_RESPONSE.DEMAND_RFO.L3_MISS.ANY_SNOOP"]},
    "ice_lake": {"cpu": LARGE_CORE + STORES},
    "sapphire_rapids": {"cpu": LARGE_CORE + STORES},
    "alder_lake": {"cpu_core": LARGE_CORE + STORES, "cpu_atom": SMALL_CORE},
    "zen2": {"cpu": [ZEN2_MEMORY, f"{ZEN2_MEMORY}+LS_REFILLS_FROM_SYS.LS_MABRESP_LCL_CACHE",
                     DISPATCH, ZEN_WALKS, "BP_L1_TLB_MISS_L2_TLB_MISS"]},
    "zen4": {"cpu": [ZEN4_MEMORY, f"{ZEN4_MEMORY}+DEMAND_DATA_CACHE_FILLS_FROM_SYSTEM.LOCAL_CCX",
                     DISPATCH, ZEN_WALKS,
                     "L1_ITLB_MISS_L2_ITLB_MISS.IF4K.IF2M.IF1G.COALESCED4K"]},
    "neoverse_n1": {"armv8_pmuv3_0": ["LL_CACHE_RD", "LL_CACHE_MISS_RD", "L1D_TLB", "DTLB_WALK",
                                      "L1I_TLB", "ITLB_WALK"]},
}


def encode(family, core, names):
    """The encoding of an event whose unit mask is the sum of several."""
    parts = [pmu.encode(family, name, core) for name in names.split("+")]
    assert len({(code & 0xff, extra) for code, extra in parts}) == 1
    return parts[0][0] & 0xff | sum(code & ~0xff for code, _ in parts), parts[0][1]


def cache_events(log):
    return [entry for entry in pmu.used(log) if entry["type"] != 0]


def measured(row):
    return {metric for metric in HARDWARE if row[f"{metric}_coverage"] is not None}


def row_of(result):
    row, = (row for row in result.records() if row["comm"] == "workload")
    return row


@pytest.mark.parametrize("family", EVENTS)
def test_the_vendors_lists_confirm_each_event(host, family):
    result, log = pmu.run(host, family, f"{AS_USER} {WINDOW} -- {SPIN}")
    assert {(entry["pmu"], entry["code"], entry["extra"]) for entry in cache_events(log)} == {
        (core, *encode(family, core, name))
        for core, names in EVENTS[family].items() for name in names}
    assert all(entry["share"] > 0 for entry in pmu.used(log))
    row = row_of(result)
    assert measured(row) == (ON_ZEN if "zen" in family else
                             ON_ARM if "neoverse" in family else ON_INTEL)
    assert all(row[metric] > 0 for metric in measured(row))
    # Each gap has its reason.
    assert ("itlb_loads: n/a, since this CPU has no event" in result.err) == (
        row["itlb_loads"] is None)
    assert ("only loads and stores together" in result.err) == (row["llc_loads"] is None)


def test_misses_are_in_the_group_of_their_accesses(host):
    _, log = pmu.run(host, "ice_lake", f"{AS_USER} {WINDOW} -- {SPIN}")
    names = {entry["id"]: pmu.names_of("ice_lake", entry) for entry in cache_events(log)}
    pairs = {(min(names[entry["group"]]), min(names[entry["id"]]))
             for entry in cache_events(log) if entry["group"] is not None}
    assert pairs == {tuple(LARGE_CORE[:2]), tuple(STORES), (LARGE_CORE[2], WALKS[0]),
                     (LARGE_CORE[3], WALKS[1])}


@pytest.mark.parametrize("family, metrics", [
    ("skylake", ON_INTEL), ("ice_lake", ON_INTEL), ("sapphire_rapids", ON_INTEL),
    ("alder_lake", ON_INTEL), ("zen2", ON_ZEN), ("zen4", ON_ZEN), ("neoverse_n1", ON_ARM)])
def test_counters_on_cpus_take_turns_and_leave_room_for_another_tool(host, family, metrics):
    result, log = pmu.run(host, family, f"{WINDOW} -- workload spin 1200000000",
                          other_tool=["cache-misses"])
    assert [entry["least_share"] for entry in pmu.used(log, "other tool")] == [1]
    assert {(entry["pid"], entry["least_share"]) for entry in pmu.used(log)} == {(-1, 1)}
    row = row_of(result)
    assert measured(row) == metrics and row["cycles_coverage"] == 1
    for metric in metrics - CPU:
        parts = 2 if metric in TOTALS and metrics == ON_INTEL else 1
        assert row[metric] == pytest.approx(parts * row["cycles"], rel=0.05)
        assert 0 < row[f"{metric}_coverage"] < 0.9


@pytest.mark.parametrize("family, kinds, precise", [
    ("skylake", {"llc_load_miss", "llc_store_miss", "dtlb_miss"},
     {"MEM_LOAD_RETIRED.L3_MISS", "MEM_INST_RETIRED.STLB_MISS_LOADS",
      "MEM_INST_RETIRED.STLB_MISS_STORES"}),
    ("alder_lake", {"llc_load_miss", "llc_store_miss", "dtlb_miss"},
     {"MEM_LOAD_RETIRED.L3_MISS", "MEM_INST_RETIRED.STLB_MISS_LOADS",
      "MEM_INST_RETIRED.STLB_MISS_STORES"}),
    ("zen2", {"llc_miss", "dtlb_miss"}, set()),
    ("neoverse_n1", {"llc_miss", "dtlb_miss"}, set())])
def test_the_counters_do_not_starve_the_samples(host, family, kinds, precise):
    result, log = pmu.run(host, family, f"""
        {WINDOW} --emit-events --sample-rate 1000000 -o run -- {SPIN}
        part events; grep _miss run/events.jsonl""")
    samplers = [entry for entry in pmu.used(log) if entry["sample_period"]]
    # A small core's two offcore registers are both taken during the turn of the other LLC pair.
    assert samplers and all(entry["least_share"] > 0 for entry in samplers
                            if not (entry["pmu"] == "cpu_atom" and entry["extra"]))
    assert {event["event_name"] for event in result.records("events")} == kinds
    assert not any("length" in event for event in result.records("events"))
    # Only the events that have a true data address are asked for one.
    with_address = [entry for entry in samplers if entry["sample_type"] & 8]
    assert with_address == [entry for entry in samplers if entry["precise_ip"]]
    assert {min(pmu.names_of(family, entry)) for entry in with_address} == precise
    assert "are not precise" in result.err


def test_a_shortfall_of_samples_is_told(host):
    """The stand-in takes at most one sample in 100,000 events."""
    result, _ = pmu.run(host, "zen2", f"{WINDOW} --emit-events --sample-rate 5000 -o run -- {SPIN}")
    assert "the samples in events.jsonl stand for only" in result.err
    assert "% of the LLC misses" in result.err


@pytest.mark.parametrize("family, kernel, metrics", [
    ("big_little", "6.1", ON_ARM), ("big_little", "6.6", ON_ARM), ("apple_m1", "6.1", CPU),
    ("apple_m1", "6.12", CPU), ("arrow_lake", None, ON_INTEL)])
def test_every_kind_of_core_is_counted(host, family, kernel, metrics):
    result, log = pmu.run(host, family, f"""
        {AS_USER} {WINDOW} -- {SPIN}
        part trace; memprof trace -e cycles -N 1 -- {SPIN}""", kernel=kernel)
    cores = {core.name for core in pmu.FAMILIES[family].pmus[:2]}
    for is_sampler in False, True:
        assert cores <= {entry["pmu"] for entry in pmu.used(log)
                         if bool(entry["sample_period"]) == is_sampler}
    assert measured(row_of(result)) == metrics and row_of(result)["instructions"] > 0
    assert "cycles" in result.part("trace")
    assert ("LLC: only some kinds of core" in result.err) == (family == "arrow_lake")


def test_before_linux_5_13_threads_are_counted_and_children_are_not(host):
    result, log = pmu.run(host, "skylake", f"""
        {AS_USER} {WINDOW} --no-llc --no-dtlb --no-itlb -- sh -c 'workload spin 600000000; :'
        part threads
        hold {AS_USER} threads before-and-after 1000
        attach {AS_USER} {WINDOW} --no-llc --no-dtlb --no-itlb -p $target
        release; wait $profiler""", kernel="5.10")
    shell, = (row for row in result.records() if row["comm"] == "sh")
    assert 0 < shell["instructions"] < row_of(result)["instructions"] / 2
    process, = result.records("threads")
    assert process["instructions"] > 0 and "Linux 5.13" in result.err
    assert len({entry["pid"] for entry in pmu.used(log)}) >= 2 + 5
    assert not any(entry["inherit"] for entry in pmu.used(log))


def test_a_command_does_not_inherit_the_counters(host):
    result, _ = pmu.run(host, "zen2", f"""
        {AS_USER} memprof expr -e mem-window 'system("ls -l /proc/self/fd >&2")' -- {SPIN}""")
    assert "/proc/" in result.err and "perf_event" not in result.err


def test_the_tools_have_llc_and_tlb_figures_where_loads_are_not_counted_apart(host):
    result, _ = pmu.run(host, "zen4", """
        memprof mem-window -i 100 --emit-events --sample-rate 1000000 -o run -- \\
            workload spin 600000000 >/dev/null
        memprof analyze run -o analysis --baseline --figures none >/dev/null
        ls analysis; part baseline; cat analysis/baseline_input.csv""")
    assert {"function_hotspot_llc_misses.csv", "function_hotspot_dtlb_misses.csv"} <= set(
        result.part().split())
    assert "llc_load_misses" not in result.part()
    rows = list(csv.DictReader(io.StringIO(result.part("baseline"))))
    assert any(row["llc_misses"] and row["dtlb_misses"] for row in rows)


@pytest.mark.parametrize("family, accesses", [("skylake", {"load", "store"}), ("zen2", {"data"})])
def test_prometheus_has_each_miss_in_one_series(host, free_port, family, accesses):
    """The program scrapes its own profiler twice, since a scraper first sees zeros."""
    scrape = (f"import http.client; link = http.client.HTTPConnection('127.0.0.1', {free_port}); "
              "link.request('GET', '/metrics'); print(link.getresponse().read().decode())")
    result, _ = pmu.run(host, family, f"""
        echo "{scrape}" >scrape.py
        memprof mem-window -i 50 --prometheus {free_port} -- sh -c '
            python3 scrape.py >/dev/null; workload spin 900000000; python3 scrape.py >/dev/null
            sleep 0.2; python3 scrape.py'""")
    misses = dict(re.findall(r'^memprof_llc_misses_total{comm="workload",access="(\w+)"} (\d+)',
                             result.out, re.M))
    cycles = int(re.search(r'^memprof_cycles_total{comm="workload"} (\d+)', result.out, re.M)[1])
    assert set(misses) == accesses
    # Only the time after a counter's last turn is left out.
    assert all(0.5 * cycles < int(count) < 1.1 * cycles for count in misses.values())
