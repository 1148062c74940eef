// SPDX-License-Identifier: GPL-2.0-only
// The tree of a snapshot's holders, as a table.

import { address } from "../address.js";
import { clipped, html } from "../dom.js";
import { counted } from "../format.js";
import { ensure } from "../model.js";
import { shown } from "../settings.js";
import { shareBar } from "../table.js";
import { named, sourceLine, tableOf } from "./parts.js";

/**
 * @typedef {import("./model.js").Holder} Holder
 * @typedef {Holder & {rest?: number}} Row With `rest`, it stands for the parent's other holders.
 */

const LISTED = 12; // of one parent's holders, until the user asks for the others
const OPEN_SHARE = 0.05; // a holder is open at first if those below it have so much of the heap
const ROOTS = new Map([["stack", "on a stack"], ["thread-local", "thread-local"],
	["python", "Python"]]);

export class HolderTree {
	/** @param {Holder[]} holders @param {number} total @param {import("./parts.js").Go} go */
	constructor(holders, total, go) {
		this.holders = holders;
		this.total = total;
		this.go = go;
		/** @type {Map<number, Holder[]>} */
		this.children = new Map();
		for (const holder of holders)
			ensure(this.children, holder.parent, () => []).push(holder);
		/** What the user has opened or closed: a holder's index, or "r" and that for its rest. */
		this.toggled = new Set([""]);
		/** The chosen holder and those above it. They are always listed. */
		this.chain = new Set([-1]);
		this.chosen = -1;
		this.isFlat = false;
		/** @type {import("./parts.js").Column<Row>[]} */
		const columns = [
			["Holder", "owner", row => this.label(row), "A variable or member that holds memory"],
			["Type", "type", row => named(row.type), "The main type of the holder's own bytes"],
			["Declared at", "", row => sourceLine(row.place)],
			["Blocks", "number", row => shown(row.count, "count")],
			["Own", "number", row => !row.rest && shown(row.own), "Bytes, without the rows below"],
			["Retained", "number", row => html("b", {}, shown(row.bytes)),
				"Bytes, including the rows below"],
			["Of the heap", "number", row => shareBar(row.bytes / total)],
		];

		this.table = tableOf(columns, row => row.rest ? this.toggle(`r${row.parent}`) :
			go({ holder: row.index === this.chosen ? null : row.index }));
		this.detail = html("p", { id: "holder", role: "status" });
		this.element = html("div", { id: "holders" }, this.table.element, this.detail);
	}

	/** @param {string} key @param {import("../address.js").Values} others */
	toggle(key, others = {}) {
		if (!this.toggled.delete(key))
			this.toggled.add(key);
		this.go({ open: [...this.toggled].join("."), ...others });
	}

	/** @param {Holder} holder */
	isToggledOpen({ index, bytes, own }) {
		return (bytes - own >= this.total * OPEN_SHARE) !== this.toggled.has(String(index));
	}

	/** @param {Holder} holder */
	isOpen(holder) {
		return this.isToggledOpen(holder) ||
			(this.chain.has(holder.index) && holder.index !== this.chosen);
	}

	/** @param {Row} row */
	twisty(row) {
		/** @param {Event} event */
		const click = event => {
			// Closing a holder takes the choice from those below it.
			const others = this.chain.has(row.index) ? { holder: row.index } : undefined;

			event.stopPropagation();
			if (this.isOpen(row) === this.isToggledOpen(row))
				this.toggle(String(row.index), others);
			else
				this.go({ ...others });
		};

		return row.rest || !this.children.has(row.index) ? html("span", { class: "twisty" }) :
			html("button", {
				class: "twisty", click, "aria-expanded": String(this.isOpen(row)),
				"aria-label": "The holders below", "data-focus": `twisty${row.index}`,
			});
	}

	/** @param {Row} row */
	label(row) {
		const { isFlat } = this, root = !row.depth && !row.rest && ROOTS.get(row.kind);

		return html("div", { class: "branch", style: `--depth: ${isFlat ? 0 : row.depth}` },
			!isFlat && this.twisty(row),
			html("button", { class: row.rest ? "link" : "step", "data-focus": `step${row.index}` },
				row.rest ? `Show ${counted(row.rest, "more holder")}` :
					named(isFlat ? row.path : row.step)),
			root ? html("small", {}, root) : false,
			!row.rest && row.shared > row.bytes / 2 && html("span", {
				class: "state borrowed", title: "Also reachable by another path",
			}, "shared"));
	}

	/** @param {number} parent @param {Row[]} rows */
	list(parent, rows) {
		const all = this.children.get(parent) || [];
		const isWhole = all.length <= LISTED + 1 || this.toggled.has(`r${parent}`);
		/** @type {Row} */
		const rest = { ...all[0], type: "", place: "", index: -2, bytes: 0, count: 0 };

		all.forEach((holder, i) => {
			if (isWhole || i < LISTED || this.chain.has(holder.index)) {
				rows.push(holder);
				if (this.isOpen(holder))
					this.list(holder.index, rows);
			} else {
				rest.rest = (rest.rest || 0) + 1;
				rest.bytes += holder.bytes;
				rest.count += holder.count;
			}
		});
		if (rest.rest)
			rows.push(rest);
		return rows;
	}

	/** @param {Holder} holder */
	describe({ path, place, bytes, shared, sharedWith }) {
		const other = this.holders.find(holder => holder.path === sharedWith);

		return [html("code", {}, clipped(path)),
			` retains ${shown(bytes)}.${place && ` Declared at ${clipped(place)}.`}`,
			shared > 0 ? ` Another path leads to ${shown(shared)} of that too` +
				(sharedWith ? ": " : ".") : "",
			other ? html("button", { class: "link", click: () => this.go({ holder: other.index }) },
				clipped(sharedWith)) : clipped(sharedWith)];
	}

	/** @param {?Holder[]} matches Of a search. They are listed with their whole paths. */
	show(matches) {
		const { holders, table } = this, chosen = holders[address.number("holder") ?? -1];
		const isNewChoice = chosen && chosen.index !== this.chosen;

		this.isFlat = !!matches;
		this.toggled = new Set(address.get("open").split(".").filter(Boolean));
		this.chosen = chosen ? chosen.index : -1;
		this.chain.clear();
		for (let index = this.chosen; index >= 0; index = holders[index].parent)
			this.chain.add(index);
		table.rows = matches || this.list(-1, []);
		table.isSelected = row => row === chosen;
		table.turnTo(isNewChoice ? table.rows.indexOf(chosen) : table.first);
		this.detail.replaceChildren(...chosen ? this.describe(chosen) :
			["A row is a variable, or a member of the objects above it. Click it for its path."]);
		return this.element;
	}
}
