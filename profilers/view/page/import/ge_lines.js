// SPDX-License-Identifier: GPL-2.0-only
// Turns the lines of GE logs into a list of events for each process.

import { Action, ensure } from "../model.js";
import { detached } from "./text.js";

/**
 * @typedef {object} GeEvent
 * @property {number} kind An Action or a Kind.
 * @property {number} time
 * @property {number} file
 * @property {number} line
 * @property {number} thread
 * @property {number} kernel
 * @property {number} stream
 * @property {number} other A second stream, an event's number, an allocation's Tail, or the
 *     number of a second address.
 * @property {number} address Its number in the log's table.
 * @property {number} size
 */

export const Kind = { EXPAND: 20, SHRINK: 21, SENT: 22, WAITED: 23, MAP: 24, START: 25, END: 26 };

/** What the end of an alloc line says about its size. */
export const Tail = { BLOCK: 0, REQUEST: 1, OUTPUT: 2 };

const HEADER = "[KernelTrace]";
const MEMORY = "[MEM]";
const PROCESS = /\((\d+), ?(.*?)\)/;
const STAMP = /(\d{4}-\d\d-\d\d)-(\d\d):(\d\d):(\d\d)\.(\d{3})\.(\d{3})/;
const THREAD = /\](\d+) /;
const AFTER_KERNEL = /\](?:\[MEM\]|Sent event |Waited event |Get rts stream |node_type\[|\s*$)/;
const MOVED = /l2 block \S+ addr (0x[\da-f]+) is split, .* L1 block \S+ addr (0x[\da-f]+)/i;

/** @type {Record<string, string>} */
const FIELDS = { S: "-?\\d+", O: "-?\\d+", N: "\\d+", A: "0x[\\da-fA-F]+|\\(nil\\)", T: ".*" };

FIELDS.R = FIELDS.A;

/**
 * In a form, $S is the stream, $O the other number, $N the size, $A the address, $R a stream's
 * pointer and $T the tail.
 * @param {number} kind @param {string} form
 */
function message(kind, form) {
	const order = (form.match(/\$./g) || []).map(field => field[1]);
	const [S, O, N, A, R, T] = [..."SONART"].map(field => order.indexOf(field) + 1);
	const pattern = new RegExp(form.replace(/\$(.)/g, (_, field) => `(${FIELDS[field]})`), "y");

	return { kind, pattern, opening: form.split(/ (?:at|from) | \$/)[0], S, O, N, A, R, T };
}

const MESSAGES = [
	message(Action.FREE, "Free memory at stream $S, address $A"),
	message(Action.ALLOC, "Alloc memory at stream $S, block \\S+, address $A, size $N$T"),
	message(Action.BIRTH_RECYCLE, "Recycle memory at stream $S, address $A"),
	message(Action.WANDER, "Memory wandering from stream $S to $O, address $A"),
	message(Action.LOCAL_RECYCLE, "Local-recycle memory at stream $S, address $A"),
	message(Action.BORROW_RECYCLE, "Borrow-recycle memory at stream $S, address $A"),
	...[
		{ kind: Action.RECYCLE_SEND, words: "Send memory recycling event from" },
		{ kind: Action.RECYCLE_WAIT, words: "Wait memory recycling event at" },
		{ kind: Action.MIGRATION_SEND, words: "Send memory migration event from" },
		{ kind: Action.MIGRATION_WAIT, words: "Wait memory migration event at" },
	].map(({ kind, words }) => message(kind, `${words} stream $S, event id $O, address $A`)),
	message(Kind.SENT, "Sent event $O RT event \\S+ from stream $S"),
	message(Kind.WAITED, "Waited event $O RT event \\S+ at stream $S"),
	message(Kind.EXPAND, "Expand memory pool at stream $R, address $A, size $N"),
	message(Kind.SHRINK, "Shrink memory pool at stream $R, address $A"),
	message(Kind.MAP, "Get rts stream $R from logical stream $S"),
];

/** Numbers strings from 0, which is the empty one. */
class Names {
	constructor() {
		this.list = [""];
		this.numbers = new Map([["", 0]]);
	}

	/** @param {string} name */
	number(name) {
		let number = this.numbers.get(name);

		if (number === undefined) {
			number = this.list.push(detached(name)) - 1;
			this.numbers.set(this.list[number], number);
		}
		return number;
	}
}

export class GeProcess {
	/** @param {string} title */
	constructor(title) {
		this.title = title;
		/** @type {GeEvent[]} */
		this.events = [];
		/** @type {import("../model.js").Problem[]} */
		this.problems = [];
		/**
		 * The operator type that each shape inference kernel gave.
		 * @type {Map<number, string>}
		 */
		this.types = new Map();
		/** @type {Map<number, {kernel: number, unnamed: GeEvent[]}>} */
		this.threads = new Map();
		this.startUs = NaN;
		this.setBackUs = 0;
		this.time = 0;
	}

	/**
	 * Stamps tie, and the order of the lines is what counts: so each event gets a later time.
	 * @param {number} stampUs NaN if the line has none. @param {string} file @param {number} line
	 */
	tick(stampUs, file, line) {
		if (Number.isNaN(this.startUs))
			this.startUs = stampUs;
		const time = (stampUs - this.startUs + this.setBackUs) * 1000;

		if (time < this.time - 1e9) {
			this.setBackUs += Math.round((this.time - time) / 1000);
			this.problems.push({
				kind: "clock", place: `${file}:${line}`, time: this.time,
				text: `The time goes back by ${Math.round((this.time - time) / 1e9)} s.`,
			});
		}
		return this.time = time > this.time ? time : this.time + 1;
	}

	/**
	 * A recycle line has no name. It is that of the kernel that is running on its thread, which
	 * may print nothing before it finishes.
	 * @param {number} id @param {number} kernel @param {GeEvent | null} event null: it finished.
	 */
	attribute(id, kernel, event) {
		const thread = ensure(this.threads, id, () => ({ kernel: 0, unnamed: [] }));

		if (kernel) {
			while (thread.unnamed.length)
				/** @type {GeEvent} */ (thread.unnamed.pop()).kernel = kernel;
			thread.kernel = event ? kernel : 0;
		} else if (event && thread.kernel) {
			event.kernel = thread.kernel;
		} else if (event) {
			thread.unnamed.push(event);
		}
	}
}

export class GeLog {
	constructor() {
		/** @type {Map<string, GeProcess>} */
		this.processes = new Map();
		/** @type {GeProcess | null} */
		this.latest = null;
		/** @type {string[]} */
		this.files = [];
		this.kernels = new Names();
		this.addresses = new Names();
		this.day = { text: "", us: 0 };
	}

	/**
	 * In microseconds, as if the time were UTC; NaN if there is none.
	 * @param {string} text
	 */
	stampIn(text) {
		const match = STAMP.exec(text);

		if (!match)
			return NaN;
		if (match[1] !== this.day.text)
			this.day = { text: match[1], us: Date.parse(match[1]) * 1000 };
		return this.day.us + ((+match[2] * 60 + +match[3]) * 60 + +match[4]) * 1e6 +
			+match[5] * 1000 + +match[6];
	}

	/**
	 * A line that names no process is of the one before it.
	 * @param {string} prefix
	 */
	processIn(prefix) {
		const match = PROCESS.exec(prefix);

		if (!match && this.latest)
			return this.latest;
		return this.latest = ensure(this.processes, match ? match[1] : "",
			() => new GeProcess(match ? `${match[2]} (${match[1]})` : "Unnamed process"));
	}

	/**
	 * @param {string} prefix @param {number} line @param {number} kind
	 * @param {string | null} kernel null if the message has no place for one.
	 */
	add(prefix, line, kind, kernel) {
		const process = this.processIn(prefix), file = this.files.length - 1;
		/** @type {GeEvent} */
		const event = {
			kind, time: process.tick(this.stampIn(prefix), this.files[file], line), file, line,
			thread: threadIn(prefix), kernel: kernel ? this.kernels.number(kernel) : 0,
			stream: -1, other: 0, address: 0, size: 0,
		};

		if (kernel !== null)
			process.attribute(event.thread, event.kernel, event);
		process.events.push(event);
		return event;
	}

	/** @param {string} text A line of the last of the files. @param {number} line */
	read(text, line) {
		const header = text.indexOf(HEADER);

		if (header < 0)
			this.readBare(text, line);
		else if (text[header + HEADER.length] === "[")
			this.readKernel(text, line, header);
		else if (text.includes("Start model tracing", header))
			this.add(text.slice(0, header), line, Kind.START, null);
		else if (text.includes("End model tracing", header))
			this.add(text.slice(0, header), line, Kind.END, null);
	}

	/** @param {string} text @param {number} line */
	readBare(text, line) {
		const at = text.indexOf(MEMORY);
		const moved = at < 0 && text.includes(" is split, ") && MOVED.exec(text);

		if (at >= 0) {
			this.readMessage(text, line, text.slice(0, at), at + MEMORY.length, null);
		} else if (moved) {
			const event = this.add(text.slice(0, moved.index), line, Action.MOVE, null);

			event.address = this.addresses.number(moved[1]);
			event.other = this.addresses.number(moved[2]);
		}
	}

	/** @param {string} text @param {number} line @param {number} header */
	readKernel(text, line, header) {
		const start = header + HEADER.length + 1;
		const length = text.slice(start).search(AFTER_KERNEL);

		if (length < 0)
			return;
		const prefix = text.slice(0, header), kernel = text.slice(start, start + length);
		const at = start + length + 1;

		if (text.startsWith(MEMORY, at)) {
			this.readMessage(text, line, prefix, at + MEMORY.length, kernel);
		} else if (text.startsWith("node_type[", at)) {
			this.processIn(prefix).types.set(this.kernels.number(kernel),
				detached(text.slice(at + "node_type[".length).split("]")[0]));
		} else if (text.slice(at).trim()) {
			this.readMessage(text, line, prefix, at, kernel);
		} else {
			this.processIn(prefix).attribute(threadIn(prefix), this.kernels.number(kernel), null);
		}
	}

	/**
	 * @param {string} text @param {number} line @param {string} prefix @param {number} at
	 * @param {string | null} kernel
	 */
	readMessage(text, line, prefix, at, kernel) {
		const form = MESSAGES.find(({ opening }) =>
			opening[0] === text[at] && text.startsWith(opening, at));

		// Sequence operators print a free without a stream.
		if (!form || text.startsWith("Free memory, ", at))
			return;
		form.pattern.lastIndex = at;
		const match = form.pattern.exec(text);

		if (!match) {
			this.processIn(prefix).problems.push({
				kind: "malformed", place: `${this.files[this.files.length - 1]}:${line}`,
				text: detached(text.slice(prefix.length, prefix.length + 1024)),
			});
			return;
		}
		const event = this.add(prefix, line, form.kind, kernel);

		if (form.S)
			event.stream = +match[form.S];
		if (form.N)
			event.size = +match[form.N];
		if (form.A)
			event.address = this.addresses.number(match[form.A]);
		if (form.O)
			event.other = +match[form.O];
		else if (form.R)
			event.other = this.addresses.number(match[form.R]);
		else if (form.T)
			event.other = tailOf(match[form.T]);
	}
}

/** @param {string} prefix */
function threadIn(prefix) {
	const match = THREAD.exec(prefix);

	return match ? +match[1] : 0;
}

/** @param {string} tail */
function tailOf(tail) {
	if (tail.startsWith(", as model out"))
		return Tail.OUTPUT;
	return tail.startsWith(", index") || tail.startsWith(", placement") ? Tail.REQUEST : Tail.BLOCK;
}

/**
 * The graph node in TYPE_NODE_SERIAL, or "" for a kernel that belongs to none.
 * @param {string} kernel
 */
export function nodeOf(kernel) {
	const name = kernel.replace(/^Free\w+?HoldAddr_/, "").replace(/(_\d+)_Split_\d+$/, "$1");

	return name.slice(name.indexOf("_") + 1, Math.max(name.lastIndexOf("_"), 0));
}
