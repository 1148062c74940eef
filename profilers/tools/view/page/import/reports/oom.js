// SPDX-License-Identifier: GPL-2.0-only
// The report of one OOM kill. Its findings say what oom's tables say.

import { baseName, counted, formatBytes, formatDuration, quoted } from "../../format.js";
import { ensure } from "../../model.js";
import {
	captureOf, dateOf, factsOf, figure, memoryPlots, only, processOf, stackOf, text,
} from "./records.js";
import { snapshotsOf } from "./snapshot.js";

/**
 * @typedef {import("./records.js").JsonRecord} JsonRecord
 * @typedef {import("../../report/model.js").Finding} Finding
 * @typedef {import("../../report/model.js").Evidence} Evidence
 */

const COLORS = ["teal", "red", "violet", "orange", "gray"];

/** @param {JsonRecord} record */
const ageOf = record => figure(record, "age_ns");

/** @param {JsonRecord} record An oom-usage. */
function partOf(record) {
	const name = text(record, "name") || text(record, "kind");

	return {
		kind: text(record, "kind"), name: record.pid ? `${name} (${record.pid})` : name,
		bytes: figure(record, "bytes"), growth: figure(record, "growth_bytes"),
	};
}

/** @param {import("../../report/model.js").Snapshot} snapshot @param {number} end */
function heapFindings({ holders, leaks, totals: { live, leaked } }, end) {
	const ranked = holders.filter(({ own }) => own > live / 100).sort((a, b) => b.own - a.own);
	const common = { time: end, moment: "The kill", series: "anonymous", snapshot: 0 };
	/** @type {Finding[]} */
	const findings = [];
	/** @param {number} bytes */
	const amount = bytes =>
		`${formatBytes(bytes)}, ${(100 * bytes / live).toFixed(1)}% of the victim's heap`;

	if (ranked.length) {
		const [{ path, own, place }] = ranked;

		findings.push({
			...common, label: "Held by a variable", isProblem: own > live / 4,
			text: `${path}${place && ` (${baseName(place)})`} held ${amount(own)}.`,
			evidence: "A snapshot of the victim's memory, which was copied at the kill.",
			rows: ranked.slice(0, 8).map(holder => ({
				kind: "holder", name: holder.path, place: holder.place, bytes: holder.own,
				share: holder.own / live,
			})),
		});
	}
	if (leaked > live / 20) {
		findings[leaked > (ranked[0]?.own || 0) ? "unshift" : "push"]({
			...common, label: "Leak", isProblem: true,
			text: `No pointer led to ${amount(leaked)}.`,
			rows: leaks.slice(0, 8)
				.map(({ type, bytes, count }) => ({ kind: "leak", name: type, bytes, count })),
		});
	}
	return findings;
}

/**
 * The memory that the kill was about: the cgroup's, or without a limit, the victim's.
 * @param {JsonRecord} kill
 */
const scaleOf = kill => figure(kill, "charged_bytes") || figure(kill, "rss_bytes");

/**
 * If most of the memory came after the last measurement, that measurement explains nothing.
 * @param {JsonRecord} kill @param {JsonRecord[]} usages @param {number} end @returns {Finding[]}
 */
function burstFindings(kill, usages, end) {
	const latest = usages.filter(record => record.fields.latest);
	const known = latest.reduce((sum, record) => sum + figure(record, "bytes"), 0);
	const swap = text(kill, "limit") === "memory+swap" ? figure(kill, "swap_bytes") : 0;

	return latest.length && known < (scaleOf(kill) - swap) / 2 ? [{
		label: "Sudden growth", isProblem: true, from: end - ageOf(latest[0]), time: end,
		moment: "The kill",
		text: `The victim had ${formatBytes(figure(kill, "rss_bytes"))} resident at the kill. ` +
			`${formatDuration(ageOf(latest[0]))} earlier, the largest parts of the cgroup had ` +
			`only ${formatBytes(known)} together.`,
		rows: [["anonymous", "anon_bytes"], ["files", "file_bytes"], ["shared", "shmem_bytes"]]
			.map(([kind, key]) => ({ kind, name: processOf(kill), bytes: figure(kill, key) })),
	}] : [];
}

/**
 * @param {JsonRecord} kill @param {JsonRecord[]} usages @param {number} end @returns {Finding[]}
 */
function growthFindings(kill, usages, end) {
	const latest = usages.filter(record => record.fields.latest), rows = latest.map(partOf);

	if (!rows.length)
		return [];
	const [largest] = rows, [grown] = rows.sort((a, b) => b.growth - a.growth);
	const from = end - ageOf(usages[0]), time = end - ageOf(latest[0]);
	const grew = grown.growth > scaleOf(kill) / 20;
	const { kind, name, bytes, growth } = grew ? grown : largest;

	return [{
		label: grew ? "Growth" : "Largest part", isProblem: grew, time,
		from: grew ? from : undefined, moment: "The last measurement",
		// Files and the kernel's memory outlive the victim.
		command: kind === "anonymous" ? "" :
			`memprof usage --cgroups ${quoted(text(kill, "cgroup"))}`,
		text: `${name}: ${formatBytes(bytes)} of ${kind} memory` + (grew ?
			`, after growing by ${formatBytes(growth)} in ${formatDuration(time - from)}.` : "."),
		rows: (grew ? rows : latest.map(partOf)).slice(0, 8),
	}];
}

/** @param {JsonRecord} kill @param {number} end @returns {Finding[]} */
function allocationFindings(kill, end) {
	const stack = stackOf(kill), site = stack.find(frame => !frame.is_library) || stack[0];
	const thread = `${text(kill, "trigger_comm") || "a thread"}` +
		(figure(kill, "trigger_pid") ? ` (${figure(kill, "trigger_pid")})` : "");

	return site ? [{
		label: "Last allocation", isProblem: false, time: end, moment: "The kill",
		text: `${thread} ran out of memory in ${site.short_name || site.name}` +
			`${site.place && ` (${baseName(site.place)})`}.`,
		evidence: "This may not be the cause, but in a steady leak it is often the leaking line.",
		rows: [{ kind: "function", name: site.short_name || site.name, place: site.place, stack }],
	}] : [];
}

/** @param {JsonRecord[]} stalls @param {number} end @returns {Finding[]} */
function stallFindings(stalls, end) {
	/** @type {Map<string, Evidence & {count: number, duration: number}>} */
	const sums = new Map();
	let count = 0, duration = 0, age = 0;

	for (const stall of stalls) {
		const name = text(stall, "kind"), process = processOf(stall);
		const row = ensure(sums, `${name} ${process}`,
			() => ({ kind: "stall", name, process, count: 0, duration: 0 }));

		row.count += figure(stall, "count");
		row.duration += figure(stall, "duration_ns");
		count += figure(stall, "count");
		duration += figure(stall, "duration_ns");
		age = Math.max(age, ageOf(stall));
	}
	return stalls.length ? [{
		label: "Waiting for memory", isProblem: false, from: end - age, time: end,
		moment: "The kill",
		text: `Threads waited for ${formatDuration(duration)}, in ${counted(count, "stall")}.`,
		rows: [...sums.values()].sort((a, b) => b.duration - a.duration),
	}] : [];
}

/**
 * The parts that were the largest at the end. One that was not among those kept is a gap.
 * @param {JsonRecord[]} usages @param {number} end @param {number} scale
 * @returns {import("../../model.js").Plot[]}
 */
function partPlots(usages, end, scale) {
	const ages = [...new Set(usages.map(ageOf))];
	const latest = usages.filter(record => record.fields.latest).map(partOf);
	const series = latest.filter(({ bytes }) => bytes > scale / 50)
		.slice(0, COLORS.length).map(({ kind, name }, i) => {
			const values = new Float64Array(ages.length).fill(NaN);

			for (const record of usages) {
				const part = partOf(record);

				if (part.kind === kind && part.name === name)
					values[ages.indexOf(ageOf(record))] = part.bytes;
			}
			return { name: baseName(name), help: `${kind}: ${name}`, color: COLORS[i], values };
		});

	// A single part would only repeat the first chart.
	return ages.length > 1 && series.length > 1 ? [{
		title: "Its largest parts", unit: "bytes", scale: "parts", stacked: false, series,
		times: Float64Array.from(ages, age => end - age),
	}] : [];
}

/** @param {JsonRecord} kill */
function verdictOf(kill) {
	const cgroup = text(kill, "cgroup"), own = text(kill, "victim_cgroup");
	const limit = figure(kill, "limit_bytes");

	return (limit >= 0 ?
		`The cgroup ${cgroup} reached its ${text(kill, "limit")} limit of ${formatBytes(limit)}.` :
		"The machine ran out of memory.") +
		(own !== cgroup || !(limit >= 0) ? ` The victim was in the cgroup ${own}.` : "");
}

/** @param {JsonRecord[]} records An oom-kill, and those that follow it. */
export function oomCapture(records) {
	const [kill] = records, usages = only(records, "oom-usage"), snapshots = snapshotsOf(records);
	const end = records.reduce((oldest, record) => Math.max(oldest, ageOf(record) || 0), 0);
	const wallNs = figure(kill, "wall_ns"), date = dateOf(wallNs);
	const limit = figure(kill, "limit_bytes"), problem = text(kill, "snapshot_problem");
	const heap = snapshots.length ? heapFindings(snapshots[0], end) : [];
	const burst = burstFindings(kill, usages, end), charges = only(records, "oom-charge");
	const growth = burst.length ? burst : growthFindings(kill, usages, end);
	const causes = [...heap, ...growth];

	// What another process or a file held matters more than the victim's variables.
	if (growth.length && !growth[0].rows[0].name.endsWith(` (${kill.pid})`))
		causes.unshift(...causes.splice(-1));
	// The kill's own record has the last charge, though not its kinds.
	if (text(kill, "limit") === "memory" &&
		figure(charges[charges.length - 1], "bytes") < scaleOf(kill) * 0.9)
		charges.push({ ...kill, fields: { age_ns: 0, bytes: scaleOf(kill) } });
	return captureOf("OOM kill", [processOf(kill), date].filter(Boolean).join(" · "), [
		...memoryPlots("Memory of the cgroup", charges, record => end - ageOf(record), limit),
		...partPlots(usages, end, scaleOf(kill)),
	], {
		headline: `${processOf(kill)} was OOM-killed`, verdict: verdictOf(kill), snapshots,
		findings: [...causes, ...allocationFindings(kill, end),
			...stallFindings(only(records, "oom-stalls"), end)],
	}, {
		end, clockMs: (wallNs - end) / 1e6,
		notes: snapshots.length ? [] :
			[`There is no snapshot of the victim${problem && `: ${problem}`}.`],
		facts: factsOf([["Limit", limit], ["Charged at the kill", figure(kill, "charged_bytes")],
			["Victim's RSS", figure(kill, "rss_bytes")],
			["Victim's swap", figure(kill, "swap_bytes") || NaN]]),
	});
}
