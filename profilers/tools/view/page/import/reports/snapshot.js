// SPDX-License-Identifier: GPL-2.0-only
// Snapshots, from their records.

import { formatBytes } from "../../format.js";
import { ensure } from "../../model.js";
import { captureOf, dateOf, figure, only, placeOf, processOf, stackOf, text } from "./records.js";

/**
 * @typedef {import("./records.js").JsonRecord} JsonRecord
 * @typedef {import("../../report/model.js").Holder} Holder
 * @typedef {import("../../report/model.js").Snapshot} Snapshot
 */

const ARROW = " -> ";

/**
 * --filter may have dropped a holder's parent. Its step then has the rest of its path.
 * @param {JsonRecord[]} records
 */
function holdersOf(records) {
	/** @type {Holder[]} */
	const above = [];

	return records.map((record, index) => {
		const path = text(record, "path");

		while (above.length && (above.length > figure(record, "depth") ||
			!path.startsWith(above[above.length - 1].path + ARROW)))
			above.pop();
		const parent = above[above.length - 1];
		const holder = {
			index, path, parent: parent ? parent.index : -1, depth: above.length,
			step: parent ? path.slice(parent.path.length + ARROW.length) : path,
			kind: text(record, "kind"), type: text(record, "type"), place: placeOf(record.fields),
			bytes: figure(record, "bytes"), count: figure(record, "count"),
			own: figure(record, "own_bytes"), shared: figure(record, "shared_bytes"),
			sharedWith: text(record, "also_held_by"),
		};

		above.push(holder);
		return holder;
	});
}

/** @param {JsonRecord} record */
function groupOf(record) {
	return {
		type: text(record, "type"), bytes: figure(record, "bytes"), count: figure(record, "count"),
		size: figure(record, "block_size"), pinned: figure(record, "pinned_bytes"),
		isIndirect: text(record, "kind") === "indirect",
	};
}

/** @param {JsonRecord} record */
function arenaOf(record) {
	return {
		name: `${text(record, "allocator")}: ${text(record, "arena")}`,
		live: figure(record, "live_bytes"), free: figure(record, "free_bytes"),
		cached: figure(record, "cached_bytes"), resident: figure(record, "resident_bytes"),
		releasable: figure(record, "releasable_bytes"),
	};
}

/** @param {JsonRecord} record */
function managedNote(record) {
	const bytes = figure(record, "bytes");

	return `The managed heap of ${text(record, "runtime")}` +
		`${bytes >= 0 ? `, with ${formatBytes(bytes)},` : ""} is not counted here.`;
}

/** @param {JsonRecord[]} records All of one snapshot. @returns {Snapshot} */
function snapshotOf(records) {
	/** @param {string} kind */
	const all = kind => only(records, `snapshot-${kind}`);
	const [first] = records, [summary] = all("summary");

	return {
		title: processOf(first), pid: first.pid || 0, timeNs: first.time_ns,
		date: dateOf(figure(summary, "wall_ns")), releaseCall: text(summary, "release_call"),
		totals: {
			live: figure(summary, "live_bytes"), count: figure(summary, "live_count"),
			leaked: figure(summary, "leaked_bytes"), free: figure(summary, "resident_free_bytes"),
			releasable: figure(summary, "releasable_bytes"), pause: figure(summary, "pause_ns"),
		},
		notes: all("problem").map(record => `The snapshot is partial: ${text(record, "text")}.`)
			.concat(all("managed").map(managedNote)),
		holders: holdersOf(all("holder")), types: all("type").map(groupOf),
		leaks: all("leak").map(groupOf), pins: all("pin").map(groupOf),
		arenas: all("arena").map(arenaOf),
		growth: all("growth").filter(record => figure(record, "own_bytes") > 0).map(record => ({
			kind: "", name: text(record, "path"), place: placeOf(record.fields),
			bytes: figure(record, "total_bytes"), growth: figure(record, "own_bytes"),
		})),
		insertions: all("insertion").map(record => ({
			kind: "", name: text(record, "path"), count: figure(record, "hits"),
			stack: stackOf(record),
		})),
	};
}

/**
 * The records of one snapshot have the same process and time.
 * @param {JsonRecord[]} records
 */
export function snapshotsOf(records) {
	/** @type {Map<string, JsonRecord[]>} */
	const groups = new Map();
	const withoutResults = ["snapshot-copy", "snapshot-refusal"];

	for (const record of records) {
		if (record.event.startsWith("snapshot-") && !withoutResults.includes(record.event))
			ensure(groups, `${record.pid} ${record.time_ns}`, () => []).push(record);
	}
	return [...groups.values()].map(snapshotOf);
}

/** @param {Snapshot} snapshot */
export function snapshotCapture(snapshot) {
	return captureOf("Snapshot", [snapshot.title, snapshot.date].filter(Boolean).join(" · "), [],
		{ headline: "", snapshots: [snapshot] }, {});
}
