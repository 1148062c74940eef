// SPDX-License-Identifier: GPL-2.0-only
// The diagnostics tab.

import { address } from "./address.js";
import { momentLink } from "./block_page.js";
import { html } from "./dom.js";
import { formatCount } from "./format.js";
import { Table, heading } from "./table.js";

/** @typedef {import("./model.js").Problem} Problem */

const KINDS = [
	["wait", "A wait before its send",
		"The waiting stream is not held back, so it may use memory that is not ready."],
	["leak", "Blocks never recycled",
		"Constants are listed too, if the log ends before their model is unloaded."],
	["unmatched", "Lines that match no block",
		"These lines are ignored. The memory came from outside GE, or from before the log."],
	["malformed", "Lines that could not be read", "These lines are ignored. Most were cut short."],
	["clock", "The clock was set back", "Later times are shifted, to keep the order of the lines."],
];

/** @type {Record<string, string>} */
const CHECKED = {
	"GE log": "No stream waits for an event before it is sent. Every block is recycled, or is a " +
		"result of the model. Every memory line could be read, and matches a block.",
	"mem-window": "Every line of the run's files could be read.",
};

/** @param {import("./model.js").Capture} capture */
export function hasDiagnostics({ kind, problems }) {
	return kind in CHECKED || problems.length > 0;
}

/** @param {import("./model.js").Capture} capture */
export function diagnosticsPage(capture) {
	/** @param {Problem} problem */
	const cellsOf = ({ place, time, text, block }) => [
		place, time !== undefined && momentLink(capture, time), text,
		block !== undefined && address.link({ block, tab: null }, "Show the block"),
	];
	const sections = KINDS.map(([kind, title, help]) => {
		const problems = capture.problems.filter(problem => problem.kind === kind);
		const headings = [heading("Log line", "place wraps"), heading("Time", "when"),
			heading("What", "wraps"), heading("", "number")];

		return problems.length > 0 && html("section", { class: `card ${kind}` },
			html("h2", {}, title, html("span", { class: "count" }, formatCount(problems.length))),
			html("p", {}, help), new Table(headings, cellsOf).show(problems));
	});

	return html("div", { id: "diagnostics", class: "column" }, ...sections,
		!capture.problems.length && html("section", { id: "no-problems", class: "card" },
			html("h1", { tabindex: -1 }, "No problems found"),
			html("p", {}, CHECKED[capture.kind])));
}
