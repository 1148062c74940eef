// SPDX-License-Identifier: GPL-2.0-only
// An interactive flame graph. SVG files and the page of `memprof view` both show it.

import { clipped, html } from "./dom.js";
import { formatCount, percent } from "./format.js";
import { Search } from "./search.js";
import { ROW_HEIGHT, STYLE } from "./style.js";
import { NARROWEST, Tree, only } from "./tree.js";

/** @typedef {import("./tree.js").Box} Box */
/** @typedef {import("./tree.js").Span} Span */

const SPARE_ROWS = 16; // drawn above and below the visible rows
const NARROWEST_NAME = 24; // pixels

export class Graph {
	/**
	 * @param {(weight: number) => string} formatWeight
	 * @param {{showsWeights?: boolean, showsLines?: boolean, onDraw?: () => void,
	 *     onZoom?: (node: number) => void,
	 *     changes?: import("./changes.js").Changes}} options With `showsWeights`, each box has its
	 *     weight after its name. With `changes`, the graph is differential, and that is its change.
	 *     With `onZoom`, the caller shows the tree anew when the user zooms in on one frame.
	 */
	constructor(formatWeight, options) {
		this.formatWeight = formatWeight;
		this.options = options;
		this.tree = new Tree([], []);
		this.view = only(0);
		/** @type {?Span} */
		this.selected = null;
		/** @type {?Search} */
		this.search = null;
		/** @type {Box[][]} */
		this.rows = [];
		/** @type {WeakMap<EventTarget, Box>} */
		this.boxes = new WeakMap();
		this.paintedAt = 0;
		this.pixels = 0;
		this.paintedHeight = 0;

		this.tip = html("div", { id: "tip", role: "status", hidden: true });
		this.area = html("div", {
			id: "rows",
			click: event => this.click(event),
			mousemove: event => this.showTip(this.boxAt(event), event.clientX + 12, event.clientY),
			mouseleave: () => this.showTip(undefined, 0, 0),
		});
		this.element = html("div", {
			class: "flame", tabindex: 0, "aria-label": "Flame graph",
			scroll: () => this.followScroll(), blur: () => this.showTip(undefined, 0, 0),
		}, html("style", {}, STYLE), this.area, this.tip);
		// Drawing changes sizes, which an observer must not do while it is called.
		new ResizeObserver(() => requestAnimationFrame(() => this.followSize()))
			.observe(this.element);
	}

	/**
	 * @param {Tree} tree @param {number} root The node to zoom in on.
	 * @param {?boolean[]} matching As for mark().
	 */
	show(tree, root = 0, matching = null) {
		this.tree = tree;
		this.view = only(root);
		this.selected = null;
		this.mark(matching);
	}

	/** @param {?boolean[]} matching Whether each frame matches the search, if there is one. */
	mark(matching) {
		const tree = this.tree;

		this.showSearch(matching && new Search(tree, node => matching[tree.frameNumber(node)]));
	}

	/** @param {?Search} search */
	showSearch(search) {
		this.search = search;
		this.draw();
	}

	followSize() {
		if (this.area.clientWidth !== this.pixels || this.element.clientHeight > this.paintedHeight)
			this.draw();
	}

	followScroll() {
		if (Math.abs(this.element.scrollTop - this.paintedAt) > SPARE_ROWS * ROW_HEIGHT / 2)
			this.paint();
	}

	/** @param {Event} event */
	click(event) {
		const box = this.boxAt(event);

		this.selected = null;
		if (box)
			this.zoom(box);
	}

	/** @param {Event} event */
	boxAt(event) {
		return this.boxes.get(/** @type {EventTarget} */ (event.target));
	}

	draw() {
		this.pixels = this.area.clientWidth;
		this.rows = this.tree.layOut(this.view, this.pixels);
		this.area.style.height = `${this.rows.length * ROW_HEIGHT}px`;
		this.tip.hidden = true;
		this.paint();
		if (this.options.onDraw)
			this.options.onDraw();
	}

	/** Only the rows in or near sight become elements, since a graph can have thousands. */
	paint() {
		const top = Math.floor(this.element.scrollTop / ROW_HEIGHT);
		const bottom = top + Math.ceil(this.element.clientHeight / ROW_HEIGHT);
		const elements = document.createDocumentFragment(), selected = this.selectedBox();

		for (const row of this.rows.slice(Math.max(top - SPARE_ROWS, 0), bottom + SPARE_ROWS))
			elements.append(...row.map(box => this.boxElement(box, box === selected)));
		this.area.classList.toggle("searching", this.search !== null);
		this.area.replaceChildren(elements);
		this.paintedAt = this.element.scrollTop;
		this.paintedHeight = this.element.clientHeight;
	}

	/** @param {Box} box @param {boolean} selected */
	boxElement(box, selected) {
		const tree = this.tree, depth = tree.depth(box.first), frame = tree.frame(box.first);
		const pixels = box.width * this.pixels;
		// What is under a merged box is not drawn, so the box shows its matches too.
		const merged = box.first !== box.last || pixels < NARROWEST;
		const end = merged ? tree.end[box.last] : box.first + 1;
		const name = clipped(frame.name), changes = this.options.changes;
		const weight = changes ? changes.change([box.first]) :
			this.formatWeight(tree.total[box.first]);
		const color = changes ? changes.color(box.first) : frame.color;
		const element = html("div", {
			class: "box", role: "button",
			"aria-label": merged ? "narrow frames" : `${name}, ${weight}`,
			style: `left: ${box.left * 100}%; width: ${box.width * 100}%; ` +
				`top: ${depth * ROW_HEIGHT}px; --color: ${color}`,
		});

		if (!merged && pixels >= NARROWEST_NAME) {
			element.append(name);
			if (this.options.showsLines && frame.file)
				element.append(html("small", { class: "at" }, frame.file.split("/").pop() || ""));
			if (this.options.showsWeights)
				element.append(html("small", {}, weight));
		}
		element.classList.toggle("merged", merged);
		element.classList.toggle("caller", depth < tree.depth(this.view.first));
		element.classList.toggle("match", !!this.search && this.search.hasMatch(box.first, end));
		element.classList.toggle("selected", selected);
		// A wide neighbour must not cover the least width that makes a sliver clickable.
		if (pixels < NARROWEST)
			element.style.zIndex = "1";
		this.boxes.set(element, box);
		return element;
	}

	/** @param {Span} span */
	zoom(span) {
		if (this.options.onZoom && span.first === span.last) {
			this.options.onZoom(span.first);
		} else {
			this.view = span;
			this.draw();
		}
		this.reveal(this.view, 8);
	}

	/**
	 * Scrolls until a span is in sight, and some rows under it.
	 * @param {Span} span @param {number} rows
	 */
	reveal(span, rows) {
		const top = this.tree.depth(span.first) * ROW_HEIGHT;
		const least = top + (rows + 2) * ROW_HEIGHT - this.element.clientHeight;

		this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, least), top);
		this.paint();
	}

	/** @param {number} weight @param {?number} inView */
	shares(weight, inView) {
		const ofAll = `${percent(weight, this.tree.total[0])} of all`;

		return this.view.first === 0 || inView === null ? ofAll :
			`${ofAll}, ${percent(inView, this.tree.weight(this.view))} of the view`;
	}

	/** @param {Span} span @returns {[string, string[][]]} A heading, and facts with labels. */
	describe(span) {
		const tree = this.tree, node = span.first, frame = tree.frame(node);
		const weight = tree.weight(span), inView = node >= this.view.first ? weight : null;
		const changes = this.options.changes;
		const totals = changes ? changes.describe(tree.members(span)) :
			[["Total", `${this.formatWeight(weight)}, ${this.shares(weight, inView)}`]];

		if (span.last !== node) {
			return [`${formatCount(tree.members(span).length)} narrow frames`, [...totals,
				["From", clipped(frame.name)], ["To", clipped(tree.frame(span.last).name)]]];
		}
		const elsewhere = tree.atOtherLines(node);
		const source = frame.file + (frame.line ? `:${frame.line}` : "") +
			(elsewhere ? ` (${percent(weight - elsewhere, weight)} of this frame)` : "");
		const self = `${this.formatWeight(tree.self(node))}, ` +
			`${percent(tree.self(node), tree.total[0])} of all`;
		const calls = tree.calls[node];
		const mean = calls ? this.formatWeight(Math.round(weight / calls)) : "";

		return [clipped(frame.name), [...totals, ["Self", tree.self(node) && !changes ? self : ""],
			["Calls", calls ? formatCount(calls) : ""], ["Mean", mean],
			["Line", frame.file && source], ["Module", frame.module],
			["Kind", frame.kind === "cut" ? "these stacks lack their callers" : frame.kind]]];
	}

	/** @param {Span|undefined} span @param {number} x @param {number} y */
	showTip(span, x, y) {
		this.tip.hidden = !span;
		if (!span)
			return;
		const [heading, facts] = this.describe(span);

		this.tip.replaceChildren(html("b", {}, heading), ...facts.filter(fact => fact[1]).map(
			([label, text]) => html("div", {}, html("span", { class: "faint" }, label), text)));
		const { offsetWidth: width, offsetHeight: height } = this.tip;
		const below = y + 18, above = y - 14 - height;
		this.tip.style.left = `${Math.max(Math.min(x, innerWidth - width - 8), 0)}px`;
		this.tip.style.top = `${below + height < innerHeight ? below : Math.max(above, 0)}px`;
	}

	/** The box that holds the selection, if it is drawn. */
	selectedBox() {
		const node = this.selected ? this.selected.first : 0;
		const row = this.selected && this.rows[this.tree.depth(node)] || [];

		return row.find(box => box.first <= node && node <= box.last);
	}

	/** @param {Span} span */
	select(span) {
		this.selected = span;
		this.reveal(span, 0);

		const box = this.selectedBox(), origin = this.area.getBoundingClientRect();
		if (box)
			this.showTip(box, origin.left + box.left * origin.width,
				origin.top + (this.tree.depth(box.first) + 0.3) * ROW_HEIGHT);
	}

	/** @param {Box} from @param {string} key @returns {Span|undefined} */
	neighbour(from, key) {
		const tree = this.tree, depth = tree.depth(from.first), row = this.rows[depth];

		if (key === "ArrowUp")
			return only(tree.parent[from.first]);
		if (key === "ArrowDown") {
			return (this.rows[depth + 1] || []).filter(box => tree.parent[box.first] === from.first)
				.sort((a, b) => b.width - a.width)[0];
		}
		return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
	}

	/** @param {string} key @returns {boolean} Whether the key meant something. */
	press(key) {
		const box = this.selectedBox();

		if (key.startsWith("Arrow")) {
			this.select(box ? this.neighbour(box, key) || box : this.view);
		} else if (key === "Enter" && box) {
			this.zoom(box);
			this.select(this.view);
		} else if (key === "Backspace") {
			this.zoom(only(this.tree.parent[this.view.first]));
		} else {
			return false;
		}
		return true;
	}
}
