// SPDX-License-Identifier: GPL-2.0-only
// Figures as text.

import { formatCount } from "../../../../core/lib/flame/viewer/format.js";

/** @typedef {import("./model.js").Capture} Capture */

export { formatCount };

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
	return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} value @param {number} base @param {string[]} units */
function scaled(value, base, units) {
	let unit = 0;

	for (; Math.abs(value) >= base && unit < units.length - 1; unit++)
		value /= base;
	return `${+value.toFixed(value < 10 ? 2 : 1)}${units[unit]}`;
}

/** @param {number} bytes */
export function formatBytes(bytes) {
	return scaled(bytes, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]);
}

/** @param {number} count */
export function formatShortCount(count) {
	return scaled(count, 1000, ["", "k", "M", "G", "T"]);
}

/** @param {number} ns */
export function formatDuration(ns) {
	return scaled(ns, 1000, [" ns", " µs", " ms", " s"]);
}

/** @param {number} change @param {(size: number) => string} format */
export function signed(change, format) {
	return change ? (change > 0 ? "+" : "−") + format(Math.abs(change)) : "no change";
}

/** @param {string} path */
export function baseName(path) {
	return path.slice(path.lastIndexOf("/") + 1);
}

/**
 * A file's name as one argument of a shell command.
 * @param {string} name
 */
export function quoted(name) {
	const path = name.replace(/^-/, "./-");

	return /^[\w./+-]+$/.test(path) ? path : `'${path.replace(/'/g, "'\\''")}'`;
}

/** @param {bigint} address */
export function formatAddress(address) {
	return `0x${address.toString(16)}`;
}

/**
 * A moment, with the digits that tell it from one `step` later.
 * @param {Capture} capture @param {number} ns @param {number} step @param {boolean} byClock
 */
export function formatMoment(capture, ns, step, byClock) {
	/** @param {number} unit */
	const digits = unit => Math.max(0, Math.ceil(Math.log10(unit / Math.max(step, 1)) - 1e-9));

	if (capture.countsLines)
		return `#${formatCount(Math.floor(ns))}`;
	if (byClock && !Number.isNaN(capture.clockMs)) {
		const second = Math.floor(capture.clockMs / 1000);
		const since = Math.round((capture.clockMs - second * 1000) * 1000) * 1000 + Math.round(ns);
		const clock = new Date(second * 1000 + Math.floor(since / 1e6)).toISOString().slice(11, 19);

		return clock + `.${String(since % 1e9).padStart(9, "0")}`
			.slice(0, digits(1e9) && digits(1e9) + 1);
	}
	// A heap recording is always in seconds, as the command's --from and --to are.
	return capture.end < 2e9 && !capture.heap ? `${(ns / 1e6).toFixed(digits(1e6))} ms` :
		`${(ns / 1e9).toFixed(digits(1e9))} s`;
}

/**
 * "64K", "1.5 MiB" or "4,096" in bytes; NaN for anything else.
 * @param {string} text
 */
export function parseSize(text) {
	const match = /^(\d{1,3}(?:,\d{3})+|\d*\.?\d+) *(?:([kmgt])i?)?b?$/i.exec(text.trim());

	if (!match)
		return NaN;
	return +match[1].replace(/,/g, "") * 1024 ** " kmgt".indexOf((match[2] || " ").toLowerCase());
}
