// Loads the sessions that precede a session in its chain, for any agent program.

import { resolve } from "node:path";
import { describeReadError } from "../utils/errors.ts";
import { getDataDirectory } from "../utils/paths.ts";
import { readSessionTree } from "./registry.ts";
import { getSessionCopyPath } from "./session-copies.ts";
import { findSessionFile, getSessionFileSignature } from "./session-file.ts";
import type { SessionTree } from "./session-tree.ts";
import { getStoredRecord, type Turn } from "./types.ts";

/** An earlier session of the chain that was loaded successfully. */
export interface AncestorSession {
	readonly path: string;
	/** The value of `getSessionFileSignature` when the file was read. */
	readonly fileSignature: string;
	readonly tree: SessionTree;
	/** The absolute paths of the earlier sessions that this session references. */
	readonly ancestorFiles: readonly string[];
	/** The earlier session files that this session's records mark as someone else's. */
	readonly foreignFiles: readonly string[];
	/**
	 * True if the file is not known to be this user's. Its messages are not attributed to the user, and the files that it
	 * references are not loaded.
	 */
	readonly isForeign: boolean;
}

interface UnreadableSession {
	readonly path: string;
	/** Why the file could not be read, as a clause such as "it is not a file". */
	readonly problem: string;
}

/** An earlier session of the chain, or the reason why it could not be read. */
export type ChainLink = AncestorSession | UnreadableSession;

/**
 * Returns the absolute paths in the branch's records, followed by the parent file. The records keep the chain complete
 * when a missing file breaks the parent links.
 */
function listAncestorFiles({ parentFile }: SessionTree, branch: readonly Turn[]): string[] {
	const paths = [...branch.flatMap((turn) => getStoredRecord(turn)?.chain ?? []), parentFile];
	return paths.flatMap((path) => (typeof path === "string" && path ? [resolve(path)] : []));
}

function listForeignFiles(turns: readonly Turn[]): string[] {
	return turns.flatMap((turn) => getStoredRecord(turn)?.othersFiles ?? []).map((path) => resolve(path));
}

/** Reads the session at `path`, or returns `cachedLink` if it is still valid. Read errors are returned as `problem`. */
function loadChainLink(path: string, cachedLink: ChainLink | undefined, isForeign: boolean): ChainLink {
	try {
		const file = findSessionFile(path) ?? getSessionCopyPath(getDataDirectory(), path);
		const fileSignature = getSessionFileSignature(file);
		if (
			cachedLink &&
			"fileSignature" in cachedLink &&
			cachedLink.fileSignature === fileSignature &&
			cachedLink.isForeign === isForeign
		)
			return cachedLink;
		const tree = { ...readSessionTree(file), file: path };
		const ancestorFiles = isForeign ? [] : listAncestorFiles(tree, tree.getBranch());
		return {
			path,
			fileSignature,
			tree,
			isForeign,
			ancestorFiles,
			foreignFiles: isForeign ? [] : listForeignFiles(tree.turns),
		};
	} catch (error) {
		return { path, problem: describeReadError(error, "it was deleted or moved") };
	}
}

/** Returns the sessions that precede `branch`, oldest first. `cachedLinks` are reused unless their files changed. */
export function loadChain(
	tree: SessionTree,
	branch: readonly Turn[],
	cachedLinks: readonly ChainLink[] = [],
): ChainLink[] {
	const cachedLinksByPath = new Map(cachedLinks.map((link) => [link.path, link]));
	const visitedFiles = new Set(tree.file ? [resolve(tree.file)] : []);
	const foreignFiles = new Set(listForeignFiles(branch));
	const chain: ChainLink[] = [];
	// Post-order traversal: a path is replaced by its loaded link, which is popped after all of its ancestors.
	const pending: (string | ChainLink)[] = listAncestorFiles(tree, branch).reverse();
	for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
		if (typeof next !== "string") chain.push(next);
		else if (!visitedFiles.has(next)) {
			visitedFiles.add(next);
			const link = loadChainLink(next, cachedLinksByPath.get(next), foreignFiles.has(next));
			if ("tree" in link) for (const path of link.foreignFiles) foreignFiles.add(path);
			pending.push(link, ...("ancestorFiles" in link ? link.ancestorFiles.toReversed() : []));
		}
	}
	return chain;
}
