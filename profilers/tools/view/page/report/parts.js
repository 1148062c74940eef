// SPDX-License-Identifier: GPL-2.0-only
// The small parts that the pages of reports are made of.

import { clipped, html } from "../dom.js";
import { baseName, signed } from "../format.js";
import { shown } from "../settings.js";
import { Table, heading, shareBar } from "../table.js";

/**
 * @typedef {import("../dom.js").Child} Child
 * @typedef {import("./model.js").Evidence} Evidence
 * @typedef {(changes: import("../address.js").Values) => void} Go Shows another view.
 */

/**
 * A title, the cells' class, a row's cell, and a tooltip for the title.
 * @template Row
 * @typedef {[string, string, (row: Row) => Child, string?]} Column
 */

const KINDS = new Map([["fault", "page faults"], ["pin", "keeps free memory"]]);

/**
 * @template Row
 * @param {Column<Row>[]} columns @param {(row: Row) => void} [choose] @returns {Table<Row>}
 */
export function tableOf(columns, choose) {
	return new Table(columns.map(([title, style, , help]) =>
		heading(help ? html("abbr", { title: help }, title) : title, style)),
	row => columns.map(([, , cell]) => cell(row)), choose);
}

/** @param {string} name */
export const named = name => html("span", { title: clipped(name) }, clipped(name));

/** @param {string} place */
export const sourceLine = place =>
	html("span", { class: "faint", title: clipped(place) }, clipped(baseName(place), 60));

/** @param {import("../model.js").Fact[]} facts */
export function factList(facts) {
	return html("dl", { class: "facts" }, ...facts.map(({ name, value, unit }) =>
		html("div", {}, html("dt", {}, name), html("dd", {}, shown(value, unit)))));
}

/** @param {string[]} notes */
export const noteList = notes =>
	html("ul", { class: "notes" }, ...notes.map(note => html("li", {}, note)));

/**
 * A table with the columns that some row has.
 * @param {Evidence[]} rows @param {(row: Evidence) => void} [choose]
 * @param {(row: Evidence) => boolean} leadsOn Whether a click on the row shows more.
 */
export function evidenceTable(rows, choose, leadsOn = () => false) {
	/**
	 * @param {string} title
	 * @param {"bytes" | "growth" | "rate" | "count" | "share" | "duration"} key
	 * @param {(value: number) => Child} format @returns {Column<Evidence>}
	 */
	const figure = (title, key, format) =>
		[title, "number", ({ [key]: value = NaN }) => !Number.isNaN(value) && format(value)];
	/** @type {Column<Evidence>[]} */
	const columns = [
		["Kind", "faint", ({ kind }) => KINDS.get(kind) || kind],
		["Name", "owner", row => leadsOn(row) ?
			html("button", { class: "link" }, named(row.name)) : named(row.name)],
		["Process", "", row => row.process || false],
		["Line", "", ({ place }) => place ? sourceLine(place) : false],
		figure("Size", "bytes", shown),
		figure("Growth", "growth", growth => signed(growth, shown)),
		figure("Growth", "rate", rate => signed(Math.round(rate), size => `${shown(size)}/s`)),
		figure("Count", "count", count => shown(count, "count")),
		figure("Time", "duration", duration => shown(duration, "time")),
		figure("Share", "share", shareBar),
	];
	const table = tableOf(columns.filter(([, , cell]) => rows.some(cell)), choose);

	table.show(rows);
	return table;
}

/**
 * Library frames are folded, unless there are no others.
 * @param {import("../model.js").Frame[]} stack
 */
export function stackList(stack) {
	const nrFolded = stack.some(frame => !frame.is_library) ?
		stack.filter(frame => frame.is_library).length : 0;
	const list = html("ol", { class: nrFolded ? "stack folded" : "stack" }, ...stack.map(frame =>
		html("li", { class: frame.is_library ? "library" : "" },
			html("span", { title: clipped(frame.name) }, clipped(frame.short_name || frame.name)),
			sourceLine(frame.place || frame.group))));
	const input = html("input",
		{ type: "checkbox", change: () => list.classList.toggle("folded") });

	return html("div", {}, html("div", { class: "bar" }, html("h3", {}, "Call stack"),
		nrFolded > 0 && html("label", { class: "check faint" }, input, "Library frames")), list);
}
