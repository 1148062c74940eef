// SPDX-License-Identifier: GPL-2.0-only
// As much of dygraphs as the page uses. Its script comes before the page's own.

declare class Dygraph {
	constructor(element: HTMLElement, rows: number[][], options: object);
	updateOptions(options: object): void;
	getArea(): { x: number, y: number, w: number, h: number };
	destroy(): void;
}

// TypeScript 4.8 does not know it yet.
interface GzipStreams {
	new(format: "gzip"): TransformStream<Uint8Array, Uint8Array>;
}
declare const DecompressionStream: GzipStreams;
