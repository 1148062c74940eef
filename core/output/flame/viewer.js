// SPDX-License-Identifier: GPL-2.0-only
// Replaces the still picture of a flame graph with one that zooms and searches.
// Names come from traced programs: they reach the page only as text nodes.
"use strict";

/**
 * @typedef {object} Data
 * @property {string} quantity
 * @property {string} unit
 * @property {number[]} nodes Four numbers each, callers first: the depth, the frame, the node's
 *     own weight, and how much of its total is at other lines than the frame's.
 * @property {number[]} [calls] Of each node, where they were counted.
 * @property {number[][]} frames The name, module, file, line, kind and colour.
 * @property {string[]} strings
 *
 * @typedef {{name: string, module: string, file: string, line: number, kind: string,
 *     color: string}} Frame
 *
 * @typedef {{first: number, last: number}} Span One node, or several siblings in a row.
 * @typedef {Span & {left: number, width: number}} Box A span's place, as fractions of the width.
 */

const ROW_HEIGHT = 20;
const NARROWEST = 3; // pixels: narrower frames are merged
const WIDEST_MERGED = 60; // pixels: so a click on merged frames always spreads them out
const SPARE_ROWS = 40; // drawn above and below the window
const LONGEST_NAME = 1000;
const KEYS = "Click or Enter: zoom · Arrows: move · Backspace: zoom out · /: search · Esc: reset";

const STYLE = `
#page { --ink: #1c2430; --faint: #5d6877; --paper: #fff; --panel: #f5f7f9; --rule: #d5dbe2;
	display: flex; flex-direction: column; height: 100%; color-scheme: light dark;
	background: var(--paper); color: var(--ink); font: 12px/1.5 system-ui, sans-serif }
@media (prefers-color-scheme: dark) {
	#page { --ink: #e6eaef; --faint: #9aa5b3; --paper: #15191f; --panel: #20262e; --rule: #39424e }
}
header, footer { display: flex; flex-wrap: wrap; gap: 6px 16px; align-items: center;
	padding: 10px 16px; background: var(--panel) }
header { border-bottom: 1px solid var(--rule) }
footer { border-top: 1px solid var(--rule); padding: 6px 16px; color: var(--faint) }
#heading { flex: 1 1 300px; min-width: 0 }
h1 { margin: 0; font-size: 17px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
#keys { margin-left: auto }
.faint { color: var(--faint) }
.swatch { display: inline-block; width: 11px; height: 11px; margin: 0 5px -1px 0;
	border-radius: 2px }
input, button { font: inherit; font-size: 13px; padding: 4px 10px; color: inherit;
	background: var(--paper); border: 1px solid var(--rule); border-radius: 5px }
input { width: 250px }
button:enabled { cursor: pointer }
button:disabled { opacity: .5 }
main { flex: 1; overflow-y: scroll; padding: 12px 16px; outline: none }
#rows { position: relative }
.box { position: absolute; box-sizing: border-box; height: ${ROW_HEIGHT - 1}px; min-width: 3px;
	border-right: 1px solid var(--paper); border-radius: 2px; overflow: hidden; color: #1c2430;
	white-space: pre; text-overflow: ellipsis; text-indent: 4px; line-height: ${ROW_HEIGHT - 1}px;
	background-color: var(--color, #dde2e8); cursor: pointer; user-select: none }
.merged { background-color: #c3cad3;
	background-image: repeating-linear-gradient(135deg, #fff8 0 2px, #fff0 2px 5px) }
.box.caller:not(.match), .searching .box:not(.match, .merged) {
	background-image: linear-gradient(#fff7, #fff7) }
.box.match { background-color: #d879f0 }
.box:hover, .box.selected { box-shadow: inset 0 0 0 1px #1c2430 }
.box.selected { outline: 1px solid var(--ink); z-index: 1 }
#tip { position: fixed; z-index: 2; box-sizing: border-box; width: max-content;
	max-width: min(620px, 96vw); padding: 8px 12px; background: var(--paper);
	border: 1px solid var(--rule); border-radius: 6px; box-shadow: 0 4px 16px #0004;
	overflow-wrap: anywhere; pointer-events: none }
#tip b { display: block; margin-bottom: 3px; font-size: 13px }
#tip .faint { display: inline-block; width: 52px }
#tip div { padding-left: 52px }
#tip div .faint { margin-left: -52px }
`;

/** The call tree. Node 0 is everything, and a node's callees are the nodes up to its end. */
class Tree {
	/** @param {Data} data */
	constructor(data) {
		const text = data.strings;

		this.data = data;
		/** @type {Frame[]} */
		this.frames = data.frames.map(([name, module, file, line, kind, color]) => ({
			name: text[name], module: text[module], file: text[file], line, kind: text[kind],
			color: "#" + color.toString(16).padStart(6, "0"),
		}));
		this.size = data.nodes.length / 4 + 1;
		this.parent = new Uint32Array(this.size);
		this.end = new Uint32Array(this.size);
		this.total = new Float64Array(this.size);

		const path = [0];
		for (let node = 1; node < this.size; node++) {
			path[this.depth(node)] = node;
			this.parent[node] = path[this.depth(node) - 1];
		}
		for (let node = this.size - 1; node > 0; node--) {
			const parent = this.parent[node];

			this.end[node] = this.end[node] || node + 1;
			this.end[parent] = this.end[parent] || this.end[node];
			this.total[node] += this.self(node);
			this.total[parent] += this.total[node];
		}
	}

	/** @param {number} node @param {number} index */
	field(node, index) {
		return node ? this.data.nodes[(node - 1) * 4 + index] : 0;
	}

	/** @param {number} node */
	depth(node) {
		return this.field(node, 0);
	}

	/** @param {number} node @returns {Frame} */
	frame(node) {
		return node ? this.frames[this.field(node, 1)] :
			{ name: "all", module: "", file: "", line: 0, kind: "", color: "#dde2e8" };
	}

	/** @param {number} node */
	self(node) {
		return this.field(node, 2);
	}

	/** @param {Span} span */
	members(span) {
		const nodes = [];

		for (let node = span.first; node <= span.last; node = this.end[node])
			nodes.push(node);
		return nodes;
	}

	/** @param {Span} span */
	weight(span) {
		return this.members(span).reduce((sum, node) => sum + this.total[node], 0);
	}

	/**
	 * The boxes of each depth, from left to right, when the view fills so many pixels.
	 * @param {Span} view @param {number} pixels
	 */
	layOut(view, pixels) {
		const whole = this.weight(view), depth = this.depth(view.first);
		/** @type {Box[][]} */
		const rows = [];

		for (let node = view.first, above = depth; above--;) {
			node = this.parent[node];
			rows[above] = [{ ...only(node), left: 0, width: 1 }];
		}
		let groups = [{ first: view.first, end: this.end[view.last], left: 0 }];
		while (groups.length) {
			/** @type {Box[]} */
			const row = [];
			const below = [];

			for (let { first: node, end, left } of groups) {
				/** @type {?Box} */
				let merged = null;

				for (; node < end; node = this.end[node]) {
					const box = { first: node, last: node, left, width: this.total[node] / whole };
					const narrow = box.width * pixels < NARROWEST;

					if (narrow && merged && merged.width * pixels < WIDEST_MERGED) {
						merged.last = node;
						merged.width += box.width;
					} else {
						row.push(box);
						merged = narrow ? box : null;
					}
					if (!narrow && node + 1 < this.end[node])
						below.push({ first: node + 1, end: this.end[node], left });
					left += box.width;
				}
			}
			rows.push(row);
			groups = below;
		}
		return rows;
	}
}

/** The nodes whose names match a pattern. */
class Search {
	/** @param {Tree} tree @param {string} text */
	constructor(tree, text) {
		const flags = text === text.toLowerCase() ? "i" : "";
		let pattern;

		this.literal = false;
		try {
			pattern = new RegExp(text, flags);
		} catch (error) {
			pattern = new RegExp(text.replace(/\W/g, "\\$&"), flags);
			this.literal = true;
		}
		const matching = new Uint8Array(tree.frames.length);
		for (let frame = 0; frame < matching.length; frame++)
			matching[frame] = Number(pattern.test(tree.frames[frame].name));

		this.tree = tree;
		this.visited = 0;
		/** How many matches come before each node. */
		this.before = new Uint32Array(tree.size + 1);
		for (let node = 1; node < tree.size; node++)
			this.before[node + 1] = this.before[node] + matching[tree.field(node, 1)];
	}

	/** @param {number} first @param {number} end */
	hasMatch(first, end) {
		return this.before[end] > this.before[first];
	}

	/**
	 * The matches that are under no other, so that no stack counts twice.
	 * @param {Span} span
	 */
	outermost(span) {
		const nodes = [];

		for (let node = span.first; node < this.tree.end[span.last];) {
			const matches = this.hasMatch(node, node + 1);

			if (matches)
				nodes.push(node);
			node = matches ? this.tree.end[node] : node + 1;
		}
		return nodes;
	}

	/**
	 * The weight of the span's stacks that hold a match.
	 * @param {Span} span
	 */
	weight(span) {
		for (let node = this.tree.parent[span.first]; node; node = this.tree.parent[node]) {
			if (this.hasMatch(node, node + 1))
				return this.tree.weight(span);
		}
		return this.outermost(span).reduce((sum, node) => sum + this.tree.total[node], 0);
	}

	/** Each match in turn, heaviest first. @returns {number|undefined} */
	next() {
		const total = this.tree.total;
		const nodes = this.outermost(only(0)).sort((a, b) => total[b] - total[a]);

		return nodes[this.visited++ % nodes.length];
	}
}

/** @param {number} node @returns {Span} */
function only(node) {
	return { first: node, last: node };
}

/** @param {number} number */
function grouped(number) {
	return number.toLocaleString("en-US");
}

/** @param {number} part @param {number} whole */
function percent(part, whole) {
	const share = 100 * part / whole;

	if (part && share < 0.01)
		return "<0.01%";
	return part < whole && share > 99.99 ? ">99.99%" : share.toFixed(2) + "%";
}

/** @param {Data} data @param {number} weight */
function formatWeight(data, weight) {
	if (data.unit !== "bytes" && data.unit !== "nanoseconds") {
		const noun = data.unit === "count" ? data.quantity : data.unit;

		return `${grouped(weight)} ${weight === 1 ? noun.replace(/s$/, "") : noun}`;
	}

	const base = data.unit === "bytes" ? 1024 : 1000;
	const units = data.unit === "bytes" ? ["bytes", "KiB", "MiB", "GiB", "TiB"] :
		["ns", "µs", "ms", "s"];
	let power = 0;

	while (power < units.length - 1 && weight >= base ** (power + 1))
		power++;
	const exact = `${grouped(weight)} ${units[0]}`;
	return power ? `${(weight / base ** power).toFixed(2)} ${units[power]} (${exact})` : exact;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string>} attributes @param {(Node|string)[]} children
 */
function html(tag, attributes, ...children) {
	const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);

	for (const [name, value] of Object.entries(attributes))
		element.setAttribute(name, value);
	element.append(...children);
	return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/** @param {string} id */
function byId(id) {
	return /** @type {Element} */ (document.getElementById(id));
}

/** @param {string} name */
function shortened(name) {
	return name.length > LONGEST_NAME ? name.slice(0, LONGEST_NAME) + "…" : name;
}

/** The picture's legend, and the one look that it lacks. */
function legend() {
	const entry = (/** @type {Record<string, string>} */ look, /** @type {string} */ name) =>
		html("span", {}, html("span", { class: "swatch", ...look }), name);

	return [...byId("legend").querySelectorAll("rect")]
		.map(swatch => entry({ style: `background: ${swatch.getAttribute("fill")}` },
			`${/** @type {Node} */ (swatch.nextSibling).textContent}`))
		.concat(entry({ class: "swatch merged" }, "narrow frames"));
}

class Viewer {
	/** @param {Tree} tree */
	constructor(tree) {
		this.tree = tree;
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

		const title = `${byId("title").textContent}`;
		const summary = formatWeight(tree.data, tree.total[0]) + byId("period").textContent;
		this.input = html("input", { id: "search", type: "search", spellcheck: "false",
			placeholder: "Search by regular expression", "aria-label": "Search" });
		this.matched = html("span", { id: "matched", role: "status" });
		this.reset = html("button", { id: "reset" }, "Reset zoom");
		this.graph = html("div", { id: "rows" });
		this.scroller = html("main", { tabindex: "0", "aria-label": "Flame graph" }, this.graph);
		this.tip = html("div", { id: "tip", role: "status", hidden: "" });
		this.page = html("div", { id: "page" }, html("style", {}, STYLE),
			html("header", {},
				html("div", { id: "heading" }, html("h1", { title }, title),
					html("span", { id: "summary", class: "faint" }, summary)),
				this.matched, this.input, this.reset),
			this.scroller,
			html("footer", {}, ...legend(), html("span", { id: "keys" }, KEYS)),
			this.tip);
	}

	start() {
		this.reset.onclick = () => this.zoom(only(0));
		this.input.oninput = () => this.find(this.input.value);
		this.graph.onclick = event => {
			const box = this.boxAt(event);

			this.selected = null;
			if (box)
				this.zoom(box);
		};
		this.graph.onmousemove = event =>
			this.showTip(this.boxAt(event), event.clientX + 12, event.clientY);
		this.graph.onmouseleave = () => this.showTip(undefined, 0, 0);
		this.scroller.onscroll = () => {
			if (Math.abs(this.scroller.scrollTop - this.paintedAt) > SPARE_ROWS * ROW_HEIGHT / 2)
				this.paint();
		};
		window.onresize = () => this.draw();
		window.onkeydown = (/** @type {KeyboardEvent} */ event) => {
			if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event))
				event.preventDefault();
		};
		this.draw();
		this.scroller.focus();
	}

	/** @param {Event} event */
	boxAt(event) {
		return this.boxes.get(/** @type {EventTarget} */ (event.target));
	}

	draw() {
		this.pixels = this.graph.clientWidth;
		this.rows = this.tree.layOut(this.view, this.pixels);
		this.graph.style.height = `${this.rows.length * ROW_HEIGHT}px`;
		this.reset.disabled = this.view.first === 0;
		this.tip.hidden = true;
		this.matched.textContent = this.search ? this.describeMatches(this.search) : "";
		this.paint();
	}

	/** Only the rows near the window become elements, since a graph can be thousands deep. */
	paint() {
		const top = Math.floor(this.scroller.scrollTop / ROW_HEIGHT);
		const bottom = top + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT);
		const elements = document.createDocumentFragment(), selected = this.selectedBox();

		for (const row of this.rows.slice(Math.max(top - SPARE_ROWS, 0), bottom + SPARE_ROWS))
			elements.append(...row.map(box => this.element(box, box === selected)));
		this.graph.classList.toggle("searching", this.search !== null);
		this.graph.replaceChildren(elements);
		this.paintedAt = this.scroller.scrollTop;
	}

	/** @param {Box} box @param {boolean} selected */
	element(box, selected) {
		const tree = this.tree, depth = tree.depth(box.first), frame = tree.frame(box.first);
		const pixels = box.width * this.pixels;
		// What is under a merged box is not drawn, so the box shows its matches too.
		const merged = box.first !== box.last || pixels < NARROWEST;
		const end = merged ? tree.end[box.last] : box.first + 1;
		const element = html("div", { class: "box", style: `left: ${box.left * 100}%; ` +
			`width: ${box.width * 100}%; top: ${depth * ROW_HEIGHT}px; --color: ${frame.color}` },
		merged || pixels < 24 ? "" : shortened(frame.name));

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
		this.view = span;
		this.draw();
		this.reveal(span, 8);
	}

	/**
	 * Scrolls until a span is in sight, and some rows under it.
	 * @param {Span} span @param {number} rows
	 */
	reveal(span, rows) {
		const top = this.tree.depth(span.first) * ROW_HEIGHT;
		const least = top + (rows + 2) * ROW_HEIGHT - this.scroller.clientHeight;

		this.scroller.scrollTop = Math.min(Math.max(this.scroller.scrollTop, least), top);
		this.paint();
	}

	/** @param {string} text */
	find(text) {
		this.input.value = text;
		this.search = text ? new Search(this.tree, text) : null;
		this.draw();
	}

	/** @param {Search} search */
	describeMatches(search) {
		const weight = search.weight(only(0));
		const found = weight ? `Matched ${formatWeight(this.tree.data, weight)}: ` +
			this.shares(weight, search.weight(this.view)) : "No match";

		return found + (search.literal ? " (as plain text)" : "");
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
		const total = ["Total",
			`${formatWeight(tree.data, weight)}, ${this.shares(weight, inView)}`];

		if (span.last !== node) {
			return [`${grouped(tree.members(span).length)} narrow frames`, [total,
				["From", shortened(frame.name)], ["To", shortened(tree.frame(span.last).name)]]];
		}
		const elsewhere = tree.field(node, 3);
		const source = frame.file + (frame.line ? `:${frame.line}` : "") +
			(elsewhere ? ` (${percent(weight - elsewhere, weight)} of this frame)` : "");
		const self = `${formatWeight(tree.data, tree.self(node))}, ` +
			`${percent(tree.self(node), tree.total[0])} of all`;
		const calls = tree.data.calls ? tree.data.calls[node] : 0;
		const mean = calls ? formatWeight(tree.data, Math.round(weight / calls)) : "";

		return [shortened(frame.name), [total, ["Self", tree.self(node) ? self : ""],
			["Calls", calls ? grouped(calls) : ""], ["Mean", mean],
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

		const box = this.selectedBox(), origin = this.graph.getBoundingClientRect();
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

	/** @param {KeyboardEvent} event @returns {boolean} Whether the key meant something. */
	press({ key, target }) {
		const box = this.selectedBox();

		if (key === "Escape") {
			this.selected = null;
			this.find("");
			if (target !== this.input)
				this.zoom(only(0));
			this.scroller.focus();
		} else if (target === this.input) {
			const match = key === "Enter" && this.search && this.search.next();

			if (match)
				this.zoom(only(match));
			return key === "Enter";
		} else if (key === "/") {
			this.input.focus();
			this.input.select();
		} else if (key.startsWith("Arrow")) {
			this.select(box ? this.neighbour(box, key) || box : this.view);
		} else if (key === "Enter" && box && target !== this.reset) {
			this.zoom(box);
			this.select(box);
		} else if (key === "Backspace") {
			this.zoom(only(this.tree.parent[this.view.first]));
		} else {
			return false;
		}
		return true;
	}
}

function main() {
	const viewer = new Viewer(new Tree(JSON.parse(`${byId("data").textContent}`)));
	const holder = document.createElementNS("http://www.w3.org/2000/svg", "foreignObject");

	for (const element of [document.documentElement, holder]) {
		element.setAttribute("width", "100%");
		element.setAttribute("height", "100%");
	}
	holder.append(viewer.page);
	byId("picture").replaceWith(holder);
	byId("data").remove();
	viewer.start();
}

main();
