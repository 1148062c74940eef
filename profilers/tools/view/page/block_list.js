// SPDX-License-Identifier: GPL-2.0-only
// The blocks at the chosen moment, or else those of the range that is shown.

import { address } from "./address.js";
import { clipped, html } from "./dom.js";
import { baseName, counted, formatAddress, parseSize } from "./format.js";
import { STATE_HELP } from "./glossary.js";
import { STATES, frameOf, siteOf, stateAt } from "./model.js";
import { matcher, sorted } from "./search.js";
import { shown, shownMoment } from "./settings.js";
import { Table, heading } from "./table.js";

/**
 * @typedef {object} Scope Which blocks are listed.
 * @property {string} title
 * @property {number} time At which their states are shown.
 * @property {(block: number) => boolean} holds
 */

/** @param {number} state */
export function stateBadge(state) {
	return html("span", { class: `state ${STATES[state]}`, title: STATE_HELP[state] },
		STATES[state]);
}

/**
 * A frame's source line, or else the nearest of its callers that has a name.
 * @param {import("./model.js").Owners} owners @param {number} owner
 */
function whereabouts(owners, owner) {
	const { place } = siteOf(owners, owner);

	if (place)
		return baseName(place);
	while (frameOf(owners, owner) !== siteOf(owners, owner))
		owner = owners.parent[owner];
	do
		owner = owners.parent[owner];
	while (owner >= 0 && /0x[\da-f]+$/.test(frameOf(owners, owner).name));
	return owner < 0 ? "" : `← ${frameOf(owners, owner).name}`;
}

export class BlockList {
	/**
	 * @param {import("./model.js").Ledger} ledger
	 * @param {import("./timeline.js").Timeline} timeline
	 */
	constructor(ledger, timeline) {
		this.ledger = ledger;
		this.timeline = timeline;
		this.matches = matcher(ledger, "");
		/** @type {number[]} */
		this.order = [];
		/**
		 * Without one, the list follows the timeline.
		 * @type {?Scope}
		 */
		this.scope = null;
		this.search = html("input", {
			id: "search", type: "search", "aria-label": "Search the blocks",
			placeholder: ledger.owners.areStacks ? "Function, file:line or address" :
				"Address, operator name or type",
			input: () => {
				this.matches = matcher(ledger, this.search.value);
				this.update();
			},
		});
		this.least = this.sizeField("min");
		this.most = this.sizeField("max");
		this.title = html("h2");
		this.summary = html("p", { id: "found", role: "status" });
		this.release = html("button", { id: "release", click: () => timeline.choose(null) },
			"Whole range");
		this.table = new Table([
			this.sortable("Address", "address"), this.sortable("Size", "number"),
			heading("State"), this.sortable("Pool", "pool"),
			this.sortable("Owner", "owner"), this.sortable("Born", "number born"),
		], block => this.cellsOf(block));
		this.element = html("aside", { id: "blocks", class: "card" },
			html("div", { class: "bar" }, this.title, this.release),
			html("div", { class: "bar" }, this.search, this.least, this.most),
			this.summary, this.table.element);
		this.sort(this.table.headings[1], "Size");
		timeline.listeners.push(change => {
			if (!this.scope && (change === "moment" ||
				(change === "range" && timeline.moment === null)))
				this.update();
		});
	}

	/** @param {Scope} scope */
	follow(scope) {
		this.scope = scope;
		this.update();
	}

	/** @param {string} limit */
	sizeField(limit) {
		return html("input", {
			id: `${limit}-size`, class: "size", placeholder: `${limit} size`,
			"aria-label": `${limit} size, such as 64K`, input: () => this.update(),
		});
	}

	/** @param {string} name @param {string} style */
	sortable(name, style) {
		/** @type {HTMLElement} */
		const cell = heading(html("button", { click: () => this.sort(cell, name) }, name), style);

		return cell;
	}

	/** @param {HTMLElement} cell @param {string} name */
	sort(cell, name) {
		const before = cell.getAttribute("aria-sort");
		const descends = before ? before === "ascending" : name === "Size";

		this.table.headings.forEach(other => other.removeAttribute("aria-sort"));
		cell.setAttribute("aria-sort", descends ? "descending" : "ascending");
		this.order = sorted(this.ledger, name, descends ? -1 : 1);
		this.update();
	}

	/** @param {number} block */
	cellsOf(block) {
		const { blocks, owners, pools } = this.ledger, { capture, moment, to } = this.timeline;
		const { name, short_name: shortName, group, place } = siteOf(owners, blocks.owner[block]);
		const detail = owners.areStacks ? whereabouts(owners, blocks.owner[block]) : group;

		return [
			address.link({ block }, formatAddress(blocks.address[block])),
			shown(blocks.size[block]),
			blocks.isUnreachable?.[block] ?
				html("span", { class: "state unreachable" }, "unreachable") :
				stateBadge(stateAt(this.ledger, block, this.scope?.time ?? moment ?? to)),
			pools[blocks.pool[block]],
			html("span", { class: !owners.areStacks && "operator",
				title: clipped(`${name}\n${group}\n${place}`) },
			owners.areStacks ? clipped(shortName || name) : html("span", {}, html("bdi", {}, name)),
			" ", html("small", {}, clipped(detail))),
			shownMoment(capture, blocks.born[block], Math.max(capture.end / 1e5, 1000)),
		];
	}

	/** @param {HTMLInputElement} field @param {number} otherwise */
	limit(field, otherwise) {
		const size = field.value.trim() ? parseSize(field.value) : otherwise;

		field.setAttribute("aria-invalid", String(Number.isNaN(size)));
		return size;
	}

	update() {
		const { size, born, died } = this.ledger.blocks, { capture, moment } = this.timeline;
		const { from, to } = moment === null ? this.timeline : { from: moment, to: moment };
		const least = this.limit(this.least, 0), most = this.limit(this.most, Infinity);
		/** @type {Scope["holds"]} */
		const holds = this.scope?.holds ?? (block => born[block] <= to && died[block] > from);
		/** @param {number} block */
		const isFound = block => size[block] >= least && size[block] <= most && this.matches(block);
		const rows = this.order.filter(block => holds(block) && isFound(block));

		this.title.textContent = this.scope ? this.scope.title :
			moment !== null ? `Blocks at ${shownMoment(capture, moment)}` :
			this.timeline.isZoomed ? "Blocks in this range" : "All blocks";
		this.release.hidden = moment === null;
		this.summary.textContent = Number.isNaN(least + most) ?
			"Type a size as 4096, 64K or 1.5M." :
			`${counted(rows.length, "block")}, ` +
			shown(rows.reduce((sum, block) => sum + size[block], 0)) +
			(this.ledger.leftOut?.omitsBlocks ? ", not counting those left out" : "");
		if (!rows.length && !this.scope &&
			(this.search.value.trim() || least > 0 || most < Infinity))
			this.showOtherMatches(this.order.filter(isFound).length);
		this.table.show(rows);
	}

	/** @param {number} count */
	showOtherMatches(count) {
		const { timeline } = this, click = () => {
			timeline.choose(null);
			timeline.reset();
		};

		if (!count)
			return;
		this.summary.replaceChildren(
			`No match ${timeline.moment === null ? "in this range" : "at this moment"}, ` +
				`but ${counted(count, "block")} at other moments. `,
			html("button", { class: "link", click }, "Show all matches"));
	}
}
