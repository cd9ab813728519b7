// The agent adapter for Pi, and the session tree of a Pi session.

import type { AgentAdapter } from "../adapter.ts";
import { findLastLineOfType, toObject, toStringOrEmpty } from "../jsonl.ts";
import { createEntryMatcher, type SessionTree } from "../session-tree.ts";
import { getBranchEntries } from "./annotations.ts";
import { ENTRY, type SessionEntry } from "./entries.ts";
import { getPiSessionDirectories, listPiCandidateFiles, type ParsedPiSession, parsePiSession } from "./files.ts";
import { createPiTranscript, parsePiTurns } from "./parser.ts";

export const piAdapter: AgentAdapter = {
	name: "Pi",
	getSessionDirectories: getPiSessionDirectories,
	listCandidateFiles: listPiCandidateFiles,
	matchesLine: ({ type, id, cwd, message }) =>
		type === "session" ? Boolean(id && cwd) : type === "message" && "role" in toObject(message),
	readTranscript(file, loadFile) {
		const { header, entries } = parsePiSession(loadFile(file));
		return createPiTranscript({ file, cwd: toStringOrEmpty(header?.cwd), entries, leafId: entries.at(-1)?.id ?? null });
	},
	findSessionName: (bytes) => toStringOrEmpty(findLastLineOfType(bytes, "session_info").name).trim() || undefined,
	buildLaunchArguments: (prompt, file) => [`@${file}`, prompt],
};

/** Returns the newest branch that contains `entryId`, or the newest branch if `entryId` is undefined. */
function getNewestBranch(entries: readonly SessionEntry[], entryId: string | undefined): SessionEntry[] {
	const newestBranch = getBranchEntries(entries, entries.at(-1)?.id ?? null);
	if (entryId === undefined || newestBranch.some(({ id }) => id === entryId)) return newestBranch;
	const descendantIds = new Set([entryId]);
	for (const { id, parentId } of entries) if (parentId && descendantIds.has(parentId)) descendantIds.add(id);
	return getBranchEntries(entries, [...descendantIds].at(-1) ?? null);
}

/** Creates the tree of a parsed Pi session. */
export function createPiSessionTree(
	file: string | undefined,
	{ header, entries, damagedLineCount }: ParsedPiSession,
): SessionTree {
	// Resume messages contain no information about the work.
	const turns = parsePiTurns(entries).filter((turn) => turn.type !== "notice" || turn.source !== ENTRY.resume);
	const entryMetadata = entries.map(({ id, timestamp }) => ({ id, timestamp: Date.parse(timestamp) }));
	return {
		file,
		cwd: header?.cwd ?? process.cwd(),
		// Version 1 of Pi's format has another name for the parent.
		parentFile: header?.parentSession ?? (toStringOrEmpty(toObject(header).branchedFrom) || undefined),
		damagedLineCount,
		turns,
		root: entryMetadata[0],
		hasEntry: createEntryMatcher(entryMetadata),
		getBranch(id) {
			const branch = getNewestBranch(entries, id);
			return branch.length === entries.length ? turns : parsePiTurns(branch);
		},
	};
}
