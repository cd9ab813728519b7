// Stores deletions outside the session files, so that they also reach the forks and the earlier sessions of a chain.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseJson, toObject } from "../transcript/jsonl.ts";
import type { StoredDeletion } from "../transcript/record-format.ts";
import { getStoredRecord, type Transcript } from "../transcript/types.ts";
import { listDirectory } from "../utils/fs.ts";
import { getDeletionsDirectory } from "../utils/paths.ts";

/** The part of a transcript that identifies its chain. */
export type ChainMember = Pick<Transcript, "startedAt" | "turns">;

/**
 * Returns the id of each chain that `session` belongs to. It is the time of the chain's first entry, which every record
 * carries and every fork copies.
 */
export function listChainIds({ startedAt, turns }: ChainMember): string[] {
	const startTimes = new Set([startedAt, ...turns.flatMap((turn) => getStoredRecord(turn)?.start.at ?? [])]);
	return [...startTimes].filter(Number.isInteger).map(String);
}

/** Returns the file that stores `deletion` for one chain. */
export function getDeletionPath(dataDirectory: string, chainId: string, { at }: StoredDeletion): string {
	return join(getDeletionsDirectory(dataDirectory), `${chainId}-${at}.json`);
}

/** Throws if the file is damaged, because ignoring it would let the deleted text return. */
function readDeletion(path: string): StoredDeletion {
	const { version, ...deletion } = toObject(parseJson(readFileSync(path, "utf8")));
	if (version === 1 && Array.isArray(deletion.phrases)) return deletion as unknown as StoredDeletion;
	throw new Error(
		`${path} is damaged, or was written by a newer release. It lists text that you deleted from a dossier.`,
	);
}

function readMatchingDeletions(dataDirectory: string, isMatch: (fileName: string) => boolean): StoredDeletion[] {
	const directory = getDeletionsDirectory(dataDirectory);
	return listDirectory(directory)
		.filter((name) => name.endsWith(".json") && isMatch(name))
		.map((name) => readDeletion(join(directory, name)));
}

/** Reads the deletions that were made in any session or fork of the chains of `session`. */
export function readChainDeletions(dataDirectory: string, session: ChainMember): StoredDeletion[] {
	const chainIds = listChainIds(session);
	return readMatchingDeletions(dataDirectory, (name) => chainIds.some((id) => name.startsWith(`${id}-`)));
}

/** Reads the deletions of every chain. Use it for a text whose chain is unknown. */
export function readAllDeletions(dataDirectory: string): StoredDeletion[] {
	return readMatchingDeletions(dataDirectory, () => true);
}
