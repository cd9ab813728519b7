// Parses a session file and derives the copies that an evaluation runs on.

import { migrateSessionEntries, parseSessionEntries } from "@earendil-works/pi-coding-agent";
import { getBranchEntries } from "../../src/transcript/pi/annotations.ts";
import { collectStrings, estimateTextTokens } from "../../src/utils/text.ts";

/** Returns the header and all entries, migrated to Pi's current format. `file` is used only in the error message. */
export function parseSession(text, file) {
	const fileEntries = parseSessionEntries(text);
	if (fileEntries[0]?.type !== "session") throw new Error(`${file} is not a Pi session file.`);
	migrateSessionEntries(fileEntries);
	const [header, ...entries] = fileEntries;
	return { header, entries };
}

/** Like `parseSession`, but returns only the entries of the current branch. */
export function parseCurrentBranch(text, file) {
	const { header, entries } = parseSession(text, file);
	return { header, entries: getBranchEntries(entries, entries.at(-1)?.id ?? null) };
}

/** Returns true if the entry at `index` is a final reply, or the last result of a batch of tool calls. */
function isToolBoundary(entries, index) {
	const { message } = entries[index];
	if (message?.role === "toolResult") return entries[index + 1]?.message?.role !== "toolResult";
	return message?.role === "assistant" && message.stopReason === "stop";
}

/** Truncates the session at the first tool boundary or final reply at or after `percent` of its entries. */
export function truncateSession({ header, entries }, percent) {
	const endIndex = entries.findIndex(
		(_, index) => index >= (entries.length * percent) / 100 && isToolBoundary(entries, index),
	);
	return { header, entries: endIndex < 0 ? entries : entries.slice(0, endIndex + 1) };
}

/**
 * Splits the entries into `partCount` parts of about equal size, each ending at a tool boundary. The session's own
 * compactions are dropped if there are several parts. Throws if the session is too short.
 */
export function splitEntries(allEntries, partCount) {
	if (partCount === 1) return [allEntries];
	const entries = allEntries.filter(({ type }) => type !== "compaction");
	const sizes = entries.map(({ message }) => estimateTextTokens(collectStrings(message?.content).join("")));
	const partSize = sizes.reduce((sum, size) => sum + size, 0) / partCount;
	const parts = [[]];
	let totalSize = 0;
	for (const [index, entry] of entries.entries()) {
		parts.at(-1).push(entry);
		totalSize += sizes[index];
		if (parts.length < partCount && totalSize >= partSize * parts.length && isToolBoundary(entries, index))
			parts.push([]);
	}
	if (parts.length < partCount || parts.at(-1).length === 0)
		throw new Error(`The session is too short for --hops ${partCount}.`);
	return parts;
}

/** Returns `session` with `newEntries` appended to its last entry as one branch. */
export function appendEntries({ header, entries }, newEntries) {
	const getParentId = (index) => (index > 0 ? newEntries[index - 1] : entries.at(-1))?.id ?? null;
	return {
		header,
		entries: [...entries, ...newEntries.map((entry, index) => ({ ...entry, parentId: getParentId(index) }))],
	};
}

/**
 * Attributes the last reply to the model `provider`/`id`, and shifts the timestamps so that the session ends now, or
 * one day ago if `isCold`. Both determine the route of the notes request.
 */
export function rewriteLastReply({ header, entries }, { provider, id }, isCold) {
	const lastReplyIndex = entries.findLastIndex(({ message }) => message?.role === "assistant");
	const offsetMs = Date.now() - (isCold ? 86_400_000 : 0) - Date.parse(entries.at(-1).timestamp);
	const shiftedEntries = entries.map((entry, index) => ({
		...entry,
		timestamp: new Date(Date.parse(entry.timestamp) + offsetMs).toISOString(),
		...(index === lastReplyIndex && {
			message: { ...entry.message, provider, model: id, timestamp: Date.parse(entry.timestamp) + offsetMs },
		}),
	}));
	return { header, entries: shiftedEntries };
}
