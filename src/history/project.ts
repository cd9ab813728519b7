// Loads the sessions of a project that are outside the current chain, for a search of the whole project.

import { statSync } from "node:fs";
import { basename } from "node:path";
import { type AncestorSession, type ChainLink, loadChain } from "../transcript/ancestors.ts";
import type { SessionListing } from "../transcript/registry.ts";
import type { SessionTree } from "../transcript/session-tree.ts";
import { getStoredRecord } from "../transcript/types.ts";

/** The total size of the files that one search loads. The index takes about three times as much memory. */
export const MAX_PROJECT_BYTES = 200_000_000;

/** Returns the leading `sessions` whose files have at most `maxBytes` in total. A larger file is skipped. */
export function limitSessionBytes(sessions: readonly SessionListing[], maxBytes = MAX_PROJECT_BYTES): SessionListing[] {
	let remainingBytes = maxBytes;
	return sessions.filter(({ file }) => {
		const size = statSync(file, { throwIfNoEntry: false })?.size ?? 0;
		if (size <= maxBytes) remainingBytes -= size;
		return size <= maxBytes && remainingBytes >= 0;
	});
}

/**
 * Loads `sessions`, which are sorted newest first, and their ancestors. Returns those that are neither `currentTree`
 * nor in `chain`, oldest first.
 */
export function loadOtherSessions(
	sessions: readonly SessionListing[],
	currentTree: SessionTree,
	chain: readonly ChainLink[],
): ChainLink[] {
	const linksByPath = new Map(chain.map((link) => [link.path, link]));
	for (const { file, chain: listedChain } of sessions.toReversed()) {
		if (linksByPath.has(file)) continue;
		// Passing only the ancestors that the session's records name keeps this loop linear in the number of sessions.
		const ancestorFiles = listedChain.turns.flatMap((turn) => getStoredRecord(turn)?.chain ?? []);
		const cachedLinks = ancestorFiles.flatMap((path) => linksByPath.get(path) ?? []);
		for (const link of loadChain({ ...currentTree, parentFile: file }, [], cachedLinks))
			linksByPath.getOrInsert(link.path, link);
	}
	return [...linksByPath.values()].slice(chain.length);
}

/** Returns the text that identifies a session to the user: its goal or first message, or else its file name. */
export function findTitle({ path, tree }: AncestorSession): string {
	for (const turn of tree.turns) {
		const inheritedText = getStoredRecord(turn)?.words.at(-1)?.text;
		if (inheritedText) return inheritedText;
		if (turn.type === "prompt" && turn.from !== "extension" && turn.from !== "dossier") return turn.text;
	}
	return basename(path);
}
