// SPDX-License-Identifier: GPL-2.0-only
// What the states of a block and the steps of its life mean, for tooltips.

import { Action, State } from "./model.js";

/** @type {Record<number, string>} */
export const STATE_HELP = {
	[State.USED]: "Allocated, and not yet given back",
	[State.WANDERING]: "In use, and read by a stream other than the one that allocated it",
	[State.WAITING]: "One stream has finished with it, but another may still use it",
	[State.BORROWED]: "No longer in use. The last stream that used it keeps it for reuse, " +
		"although it belongs to another stream's pool",
	[State.MIGRATING]: "No longer in use, and on its way back to the pool that it came from",
	[State.OUTPUT]: "A result of the model. The caller frees it, which the log does not show",
	[State.FREED]: "Given back to its pool",
};

/** @type {Record<number, string>} */
export const ACTION_HELP = {
	[Action.ALLOC]: "The block is taken from a pool",
	[Action.FREE]: "One user of the block releases it. " +
		"In a GE log, the memory stays in use until a recycle step",
	[Action.WANDER]: "An operator on another stream begins to read the block. Nothing is copied",
	[Action.LOCAL_RECYCLE]: "This stream has finished with the block, but another may still use it",
	[Action.BORROW_RECYCLE]: "All streams have finished with the block. " +
		"This stream did not allocate it, but keeps it for reuse",
	[Action.BIRTH_RECYCLE]: "The block goes back to the pool that it came from, and its life ends",
	[Action.RECYCLE_SEND]:
		"With an event, this stream tells another stream that it has finished with the block",
	[Action.RECYCLE_WAIT]:
		"From an event, this stream learns that another stream has finished with the block",
	[Action.MIGRATION_SEND]:
		"With an event, this stream sends the borrowed block back to its own stream",
	[Action.MIGRATION_WAIT]: "From an event, the stream that allocated the block gets it back",
	[Action.REUSE]: "The stream that borrowed the block uses its memory for a new block",
	[Action.MOVE]: "The block is a result of the model, and is copied out of the stream's pool",
	[Action.VANISH]: "Its address was given to a new block, although the log shows no recycle step",
};
