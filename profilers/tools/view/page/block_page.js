// SPDX-License-Identifier: GPL-2.0-only
// The page of one block.

import { CHARTS, address } from "./address.js";
import { stateBadge } from "./block_list.js";
import { clipped, html } from "./dom.js";
import { baseName, counted, formatAddress } from "./format.js";
import { ACTION_HELP } from "./glossary.js";
import { MOST_STEPS, drawLife } from "./life.js";
import { ACTIONS, Action, frameOf, siteOf, stateAt, stepsOf } from "./model.js";
import { shown, shownLength, shownMoment } from "./settings.js";
import { Table, heading } from "./table.js";

/**
 * @typedef {import("./model.js").Capture} Capture
 * @typedef {import("./model.js").Ledger} Ledger
 * @typedef {import("./model.js").Steps} Steps
 * @typedef {import("./life.js").Moment} Moment
 */

/**
 * A link to a moment on the charts.
 * @param {Capture} capture @param {number} time
 */
export function momentLink(capture, time) {
	return address.link({ at: time, from: null, to: null, measure: null, ...CHARTS },
		shownMoment(capture, time));
}

/** @param {Capture} capture @param {Steps} steps @param {number} step @returns {Moment} */
function momentOf(capture, steps, step) {
	const action = steps.action[step], wanders = action === Action.WANDER;
	/** @param {number} stream */
	const lane = stream => stream < 0 ? "No stream" : `Stream ${stream}`;

	return {
		action, lane: lane(wanders ? steps.other[step] : steps.stream[step]),
		origin: wanders ? lane(steps.stream[step]) : undefined,
		event: steps.other[step], time: shownMoment(capture, steps.time[step]),
	};
}

/** @param {Capture} capture @param {Steps} steps @param {number[]} list */
function stepTable(capture, steps, list) {
	const headings = [heading("Time"), heading("Step"), heading("Stream"), heading("State after"),
		heading("Kernel", "wraps"), heading("Log line", "wraps")];

	return new Table(headings, (/** @type {number} */ step) => {
		const { action, lane, origin, event } = momentOf(capture, steps, step);
		const hasEvent = action >= Action.RECYCLE_SEND && action <= Action.MIGRATION_WAIT;

		return [
			momentLink(capture, steps.time[step]),
			html("span", { class: "explained", title: ACTION_HELP[action] },
				ACTIONS[action] + (hasEvent ? `, event ${event}` : "")),
			origin ? `${origin} → ${lane}` : lane, stateBadge(steps.state[step]),
			clipped(steps.kernels[steps.kernel[step]]),
			`${steps.files[steps.file[step]]}:${steps.line[step]}`,
		];
	}).show(list);
}

/** @param {import("./model.js").Owners} owners @param {number} owner */
function stackTable(owners, owner) {
	const frames = [];

	for (; owner >= 0; owner = owners.parent[owner])
		frames.push(frameOf(owners, owner));
	return new Table(["Function", "Source", "Module"].map(name => heading(name, "wraps")),
		(/** @type {import("./model.js").Frame} */ { name, place, group }) =>
			[name, place, group].map(text => clipped(text))).show(frames);
}

/** @param {Capture} capture @param {Ledger} ledger @param {number} block */
function describe(capture, ledger, block) {
	const { blocks, owners } = ledger, born = blocks.born[block], died = blocks.died[block];
	const { name, short_name: shortName, group } = siteOf(owners, blocks.owner[block]);
	const size = blocks.size[block];
	const shortGroup = clipped(baseName(group));
	/** @type {[string, import("./dom.js").Child][]} */
	const facts = [
		["Size", html("span", { title: counted(size, "byte") }, shown(size))],
		["Pool", ledger.pools[blocks.pool[block]]],
		[owners.areStacks ? "Function" : "Operator", clipped(shortName || name)],
		[owners.areStacks ? "Module" : "Operator type", shortGroup || "n/a"],
		["Born", momentLink(capture, born)],
		["Lived", died === Infinity ? "to the end" : shownLength(capture, died - born)],
	];

	return html("dl", { class: "facts" }, ...facts.map(([term, value]) =>
		html("div", { class: "card" }, html("dt", {}, term), html("dd", {}, value))));
}

/** @param {string} title @param {import("./dom.js").Child[]} children */
function card(title, ...children) {
	return html("section", { class: "card" }, html("h2", {}, title), ...children);
}

/** @param {Capture} capture @param {Ledger} ledger @param {number} block */
export function blockPage(capture, ledger, block) {
	const { blocks, steps, owners } = ledger, hasEnded = blocks.died[block] < Infinity;
	const list = steps ? stepsOf(steps, block) : [];
	const life = steps ? list.slice(0, MOST_STEPS).map(step => momentOf(capture, steps, step)) :
		[blocks.born[block], blocks.died[block]].filter(Number.isFinite).map((time, i) => ({
			action: i ? Action.FREE : Action.ALLOC, lane: ledger.pools[blocks.pool[block]],
			event: 0, time: shownMoment(capture, time),
		}));

	return html("div", { id: "block", class: "column" },
		html("div", { class: "bar" },
			address.aim(html("a", { class: "button" }, "← Charts"), CHARTS),
			html("h1", { tabindex: -1 }, "Block ",
				html("code", {}, formatAddress(blocks.address[block]))),
			stateBadge(stateAt(ledger, block, capture.end))),
		describe(capture, ledger, block),
		card(list.length > MOST_STEPS ? `Life: the first ${MOST_STEPS} steps` : "Life",
			html("div", { class: "scrolls", tabindex: 0 }, drawLife(life, hasEnded))),
		steps ? card("Steps", stepTable(capture, steps, list)) :
			card("Allocated from", stackTable(owners, blocks.owner[block])));
}
