// SPDX-License-Identifier: GPL-2.0-only
// What an SVG file has around its graph: the title, the search box, the legend and their keys.

import { byId, html } from "./dom.js";
import { Graph } from "./graph.js";
import { LineSearch, searchForLine } from "./line_search.js";
import { only } from "./tree.js";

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
h1 { margin: 0; font-size: 17px; max-height: 3em; overflow: hidden; overflow-wrap: anywhere }
#keys { margin-left: auto }
.faint { color: var(--faint) }
.swatch { display: inline-block; width: 11px; height: 11px; margin: 0 5px -1px 0;
	border-radius: 2px }
input, button { font: inherit; font-size: 13px; padding: 4px 10px; color: inherit;
	background: var(--paper); border: 1px solid var(--rule); border-radius: 5px }
input { width: 250px }
button:enabled { cursor: pointer }
button:disabled { opacity: .5 }
.flame { flex: 1; padding: 12px 16px; outline: none }
`;

/** The still picture's legend, and an entry for merged frames. */
function legend() {
	const entry = (/** @type {Record<string, string>} */ look, /** @type {string} */ name) =>
		html("span", {}, html("span", { class: "swatch", ...look }), name);

	return [...byId("legend").querySelectorAll("rect")]
		.map(swatch => entry({ style: `background: ${swatch.getAttribute("fill")}` },
			`${/** @type {Node} */ (swatch.nextSibling).textContent}`))
		.concat(entry({ class: "swatch merged" }, "narrow frames"));
}

/**
 * Names such as "[libc.so.6]" and "operator()" are valid regular expressions too, with another
 * meaning. So text is plain if a name contains it, or if it is all in brackets.
 * @param {string} text @param {string[]} names
 */
function compile(text, names) {
	const flags = text === text.toLowerCase() ? "i" : "";
	const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
	const plain = { pattern: new RegExp(escaped, flags), remark: " (as plain text)" };

	if (escaped === text)
		return { ...plain, remark: "" };
	if (/^\[[^[\]]*\]$/.test(text) || names.some(name => plain.pattern.test(name)))
		return plain;
	try {
		return { pattern: new RegExp(text, flags), remark: "" };
	} catch (error) {
		return plain;
	}
}

export class SvgPage {
	/**
	 * @param {import("./tree.js").Tree} tree @param {(weight: number) => string} formatWeight
	 * @param {number[]} otherLines See searchForLine().
	 * @param {import("./changes.js").Changes} [changes] Of a differential graph.
	 */
	constructor(tree, formatWeight, otherLines, changes) {
		const title = `${byId("title").textContent}`;
		const summary = changes ? `${byId("change").textContent}` :
			formatWeight(tree.total[0]) + byId("period").textContent;

		this.graph = new Graph(formatWeight,
			{ changes, showsWeights: !!changes, onDraw: () => this.showState() });
		this.otherLines = otherLines;
		this.remark = "";
		this.input = html("input", { id: "search", type: "search", spellcheck: "false",
			placeholder: "Name, file:line or regular expression", "aria-label": "Search",
			input: event => this.find(event.target.value) });
		this.matched = html("span", { id: "matched", role: "status" });
		this.reset = html("button", { id: "reset", click: () => this.graph.zoom(only(0)) },
			"Reset zoom");
		this.element = html("div", { id: "page" }, html("style", {}, STYLE),
			html("header", {},
				html("div", { id: "heading" }, html("h1", { title }, title),
					html("span", { id: "summary", class: "faint" }, summary)),
				this.matched, this.input, this.reset),
			this.graph.element,
			html("footer", {}, ...legend(), html("span", { id: "keys" }, KEYS)));
		addEventListener("keydown", event => {
			if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event))
				event.preventDefault();
		});
	}

	/** @param {string} text */
	find(text) {
		const names = this.graph.tree.frames.map(({ name }) => name);
		const { pattern, remark } = compile(text, names);
		const lineSearch = searchForLine(this.graph.tree, text, this.otherLines);

		this.input.value = text;
		this.remark = remark;
		if (lineSearch)
			this.graph.showSearch(lineSearch);
		else
			this.graph.mark(text ? names.map(name => pattern.test(name)) : null);
	}

	showState() {
		const { search, view } = this.graph;

		this.reset.disabled = view.first === 0;
		this.matched.textContent = search ? this.describeMatches(search) : "";
	}

	/** @param {LineSearch} search */
	describeLine(search) {
		const graph = this.graph, changes = graph.options.changes;

		if (changes)
			return `Matched: ${changes.change(search.outermost(only(0)))} (whole functions)`;
		return `Matched ${search.isExact ? "" : "at least "}${graph.formatWeight(search.total)}: ` +
			graph.shares(search.total, null);
	}

	/** @param {import("./search.js").Search} search */
	describeMatches(search) {
		if (search instanceof LineSearch)
			return this.describeLine(search);
		const graph = this.graph, weight = search.weight(only(0));
		const changes = graph.options.changes;
		let found = "No match";

		if (weight && changes) {
			found = `Matched: ${changes.change(search.outermost(only(0)))}`;
		} else if (weight) {
			found = `Matched ${graph.formatWeight(weight)}: ` +
				graph.shares(weight, search.weight(graph.view));
		}
		return found + this.remark;
	}

	/** @param {KeyboardEvent} event @returns {boolean} Whether the key meant something. */
	press({ key, target }) {
		const graph = this.graph;

		if (key === "Escape") {
			graph.selected = null;
			this.find("");
			if (target !== this.input)
				graph.zoom(only(0));
			graph.element.focus();
		} else if (target === this.input) {
			const match = key === "Enter" && graph.search && graph.search.next();

			if (match)
				graph.zoom(only(match));
			return key === "Enter";
		} else if (key === "/") {
			this.input.focus();
			this.input.select();
		} else {
			return !(key === "Enter" && target === this.reset) && graph.press(key);
		}
		return true;
	}
}
