// Finds the predecessors and successors of a session. A session's record lists only its ancestors, so successors are
// found by scanning session headers.

import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { listSessionFiles } from "../transcript/adapter.ts";
import { parseJsonLines, toObject, toStringOrEmpty } from "../transcript/jsonl.ts";
import { listPiCandidateFiles } from "../transcript/pi/files.ts";
import { AGENT_ADAPTERS } from "../transcript/registry.ts";
import { readFileRange } from "../utils/fs.ts";
import { createUnreadableSummary, readSessionSummary, type SessionSummary } from "./summary.ts";

const MAX_HEADER_BYTES = 4096;

/** Returns the absolute `parentSession` path in the header of `file`, or undefined if there is none. */
function readParentFile(file: string): string | undefined {
	try {
		const [header] = parseJsonLines([readFileRange(file, MAX_HEADER_BYTES)]);
		const parent = toStringOrEmpty(toObject(header).parentSession);
		return parent ? resolve(parent) : undefined;
	} catch {
		// Pi could not open an unreadable file either, so it is not part of the chain.
		return undefined;
	}
}

/**
 * Maps session files to their parent files, for the sessions of `cwd`, those beside `file`, and those in
 * `sessionDirectory`, where Pi creates new sessions. Runs whenever a session is resumed, so it reads only headers, and
 * this module must keep its imports small.
 */
export function readParentLinks(
	{ file, cwd }: { file: string; cwd: string },
	sessionDirectory: string,
): Map<string, string> {
	const files = new Set([
		...listPiCandidateFiles([cwd]),
		...[sessionDirectory, dirname(file)].flatMap(listSessionFiles),
	]);
	const pairs = [...files].map((sessionFile) => [resolve(sessionFile), readParentFile(sessionFile)]);
	return new Map(pairs.filter((pair): pair is [string, string] => pair[1] !== undefined));
}

/** Returns the absolute paths of a session's ancestors, oldest first. */
const getAncestorFiles = ({ file, record }: SessionSummary): string[] =>
	(record?.chain ?? []).map((sessionFile) => resolve(sessionFile)).filter((sessionFile) => sessionFile !== file);

/** The graph of sessions linked to the current one. Each file is read on first use and then cached. */
export class ChainGraph {
	readonly current: SessionSummary;
	readonly #sessionDirectory: string;
	readonly #summaries = new Map<string, SessionSummary>();
	#parentLinks: Map<string, string> | undefined;

	/** `sessionDirectory` is where Pi creates new sessions. */
	constructor(current: SessionSummary, sessionDirectory: string) {
		this.current = current;
		this.#sessionDirectory = sessionDirectory;
		this.#summaries.set(current.file, current);
	}

	#getSummary(file: string): SessionSummary {
		return this.#summaries.getOrInsertComputed(file, () => this.#loadSummary(file));
	}

	/**
	 * Reads a session's summary. Files of other users and other agents are reported as unreadable, because Pi writes to
	 * any session file that it opens.
	 */
	#loadSummary(file: string): SessionSummary {
		if (this.current.record?.othersFiles?.includes(file))
			return createUnreadableSummary(file, "it is someone else's file");
		const agent = [AGENT_ADAPTERS.claude, AGENT_ADAPTERS.codex].find((adapter) =>
			adapter.getSessionDirectories().some((directory) => file.startsWith(directory)),
		);
		return agent ? createUnreadableSummary(file, `it is a session of ${agent.name}`) : readSessionSummary(file);
	}

	findPredecessor(session: SessionSummary): SessionSummary | undefined {
		const file = getAncestorFiles(session).at(-1);
		return file === undefined ? undefined : this.#getSummary(file);
	}

	/**
	 * Returns the sessions that continue the given one, oldest first. If a successor's file no longer exists, its own
	 * successors replace it.
	 */
	getSuccessors({ file }: SessionSummary): SessionSummary[] {
		this.#parentLinks ??= readParentLinks(this.current, this.#sessionDirectory);
		const childLinks = [...this.#parentLinks].filter(([, parent]) => parent === file || !existsSync(parent));
		return childLinks
			.map(([candidate]) => this.#getSummary(candidate))
			.filter(
				(successor) =>
					getAncestorFiles(successor).findLast((sessionFile) => sessionFile === file || existsSync(sessionFile)) ===
					file,
			)
			.sort((a, b) => a.startedAt - b.startedAt);
	}

	/** Returns the successors created by a handoff or, if there are none, those created by /takeover. */
	getPreferredSuccessors(session: SessionSummary): SessionSummary[] {
		const successors = this.getSuccessors(session);
		const handoffSuccessors = successors.filter(({ isTakeover }) => !isTakeover);
		return handoffSuccessors.length > 0 ? handoffSuccessors : successors;
	}

	/** Returns the most recently started session that `getPreferredSuccessors` leads to, or else `session` itself. */
	findNewestDescendant(session: SessionSummary): SessionSummary {
		const descendants = new Set([session]);
		for (const descendant of descendants)
			for (const successor of this.getPreferredSuccessors(descendant)) descendants.add(successor);
		return descendants.values().reduce((newest, each) => (each.startedAt >= newest.startedAt ? each : newest));
	}

	/** Yields the sessions depth first, starting at the root of the chain. */
	*traverse(): Generator<SessionSummary> {
		const currentPath = [...getAncestorFiles(this.current), this.current.file];
		const visited = new Set<string>();
		const stack = currentPath.slice(0, 1);
		for (let file = stack.pop(); file !== undefined; file = stack.pop()) {
			if (visited.has(file)) continue;
			visited.add(file);
			const session = this.#getSummary(file);
			yield session;
			// `nextOnPath` is visited last, so that each branch is listed directly after the session that it started from.
			const nextOnPath = currentPath.includes(file) ? currentPath[currentPath.indexOf(file) + 1] : undefined;
			const branchFiles = this.getSuccessors(session).flatMap((successor) => {
				const ancestors = getAncestorFiles(successor);
				return currentPath.includes(successor.file)
					? []
					: [...ancestors.slice(ancestors.indexOf(file) + 1), successor.file];
			});
			stack.push(...(nextOnPath ? [nextOnPath] : []), ...branchFiles.reverse());
		}
	}
}
