// The registry of agent adapters: detects the format of a session file, and lists a project's sessions from file
// prefixes. To support another agent, add a directory with its adapter and an entry in `AGENT_ADAPTERS`.

import { statSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { listWorktreeRoots } from "../git/worktrees.ts";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";
import { type AgentAdapter, type FileLoader, isInsideRoots, type ResultListener } from "./adapter.ts";
import { claudeAdapter } from "./claude/adapter.ts";
import { codexAdapter } from "./codex/adapter.ts";
import { type LineBlocks, parseJsonLines, toObject } from "./jsonl.ts";
import { parseOpenedHandoffId } from "./markers.ts";
import { createPiSessionTree, piAdapter } from "./pi/adapter.ts";
import { NotASessionError, parsePiSession } from "./pi/files.ts";
import { createFileLoader, readSessionFile, readSessionPrefix } from "./session-file.ts";
import { createLinearTree, type SessionTree } from "./session-tree.ts";
import type { AgentProgram, Transcript, Turn } from "./types.ts";
import { getStoredRecord } from "./types.ts";

/** The adapter of each agent program, by the name of its executable. */
export const AGENT_ADAPTERS: Readonly<Record<AgentProgram, AgentAdapter>> = {
	pi: piAdapter,
	claude: claudeAdapter,
	codex: codexAdapter,
};
export const AGENT_PROGRAMS = Object.keys(AGENT_ADAPTERS) as AgentProgram[];

/** Format detection stops after this many lines, so that a large unrelated file is rejected quickly. */
const MAX_DETECTION_LINES = 500;

/** Returns the program with this case-insensitive `name`, if it is supported. */
export function findAgentProgram(name: string): AgentProgram | undefined {
	return AGENT_PROGRAMS.find((program) => program === name.toLowerCase());
}

/** Returns the first adapter that recognizes a line of `content`. Throws `NotASessionError` if none does. */
function detectAdapter(content: LineBlocks): AgentAdapter {
	for (const line of parseJsonLines(content).take(MAX_DETECTION_LINES)) {
		const adapter = Object.values(AGENT_ADAPTERS).find(({ matchesLine }) => matchesLine(toObject(line)));
		if (adapter) return adapter;
	}
	const agentNames = new Intl.ListFormat("en-GB", { type: "disjunction" }).format(
		AGENT_PROGRAMS.map((program) => AGENT_ADAPTERS[program].name),
	);
	throw new NotASessionError(`it is not a session of ${agentNames}`);
}

/**
 * Reads the active branch of a session of any agent program. Errors have a clause such as "it is not a file" as their
 * message, for the caller to complete.
 */
export function readTranscript(file: string, onResult?: ResultListener): Transcript {
	const loadFile = createFileLoader(file);
	return detectAdapter(loadFile(file)).readTranscript(file, loadFile, onResult);
}

/** Like `readTranscript`, but includes the abandoned branches of a Pi session. */
export function readSessionTree(file: string): SessionTree {
	const loadFile = createFileLoader(file);
	const adapter = detectAdapter(loadFile(file));
	if (adapter === piAdapter) return createPiSessionTree(file, parsePiSession(loadFile(file)));
	return { ...createLinearTree(adapter.readTranscript(file, loadFile)), agentName: adapter.name };
}

/**
 * Returns the adapter of the agent whose session directory contains `file`. A relative directory does not count,
 * because it lies inside whichever repository is open, whose author can put files there.
 */
export function findOwningAdapter(file: string): AgentAdapter | undefined {
	const path = resolveRealPath(file);
	return Object.values(AGENT_ADAPTERS).find((adapter) =>
		adapter
			.getSessionDirectories()
			.some((directory) => isAbsolute(directory) && isInsideDirectory(resolveRealPath(directory), path)),
	);
}

/** Returns true if `file` is in an agent's session directory. Only then are its messages attributed to the user. */
export const isInOwnSessionDirectory = (file: string): boolean => findOwningAdapter(file) !== undefined;

/** The description of a session in a list. */
export interface SessionListing {
	readonly program: AgentProgram;
	readonly file: string;
	readonly cwd: string;
	/** The file's modification time, in milliseconds since the epoch. */
	readonly changedAt: number;
	/** The user's first message, neither masked nor truncated. */
	readonly firstRequest: string;
	/** The session's start and its inherited record, which identify its chain. */
	readonly chain: Pick<Transcript, "startedAt" | "turns">;
}

interface CandidateFile extends Pick<SessionListing, "program" | "file" | "changedAt"> {
	/** In bytes. */
	readonly size: number;
}

const INITIAL_READ_BYTES = 32_000;

/** Returns the text that describes the session in a list, or undefined if `turns` contains no conversation. */
function findFirstRequestText(turns: readonly Turn[]): string | undefined {
	for (const turn of turns) {
		if (turn.type === "record" && turn.record.words[0]) return turn.record.words[0].text;
		if (turn.type !== "prompt" || turn.from === "extension") continue;
		if (turn.from !== "dossier") return turn.rawText ?? turn.text;
		return `Handoff ${parseOpenedHandoffId(turn.text) ?? "from an earlier session"}`;
	}
	// A session that continued from a summary or a taken handoff can have replies but no prompt.
	return turns.some(({ type }) => type === "reply") ? "" : undefined;
}

/**
 * Parses increasingly long prefixes of the file until its cwd and first request are known. Returns undefined if the cwd
 * is outside `roots` or the session has no conversation.
 */
function readSessionListing(
	{ size, ...candidate }: CandidateFile,
	roots: readonly string[],
): SessionListing | undefined {
	for (let byteLimit = INITIAL_READ_BYTES; ; byteLimit *= 4) {
		const loadPrefix: FileLoader = (file, endOffset) => [readSessionPrefix(file, byteLimit).subarray(0, endOffset)];
		const { cwd, turns, startedAt } = AGENT_ADAPTERS[candidate.program].readTranscript(candidate.file, loadPrefix);
		if (cwd && !isInsideRoots(roots, cwd)) return undefined;
		const firstRequest = findFirstRequestText(turns);
		if (cwd && firstRequest !== undefined)
			return { ...candidate, cwd, firstRequest, chain: { startedAt, turns: turns.filter(getStoredRecord) } };
		// The limit exceeds `size` because a small Codex file can continue a large base file.
		if (byteLimit >= Math.max(size, INITIAL_READ_BYTES * 16)) return undefined;
	}
}

/** A file that may be a session of the project, with the `error` that reading it threw. */
export interface UnreadableListing extends Pick<SessionListing, "file" | "changedAt"> {
	readonly error: unknown;
}

/**
 * Yields the non-empty sessions of `program` in or below `directory` and its other worktrees, newest first. An
 * unreadable file is skipped, and passed to `onUnreadable`.
 */
export function* iterateSessions(
	program: AgentProgram,
	directory: string,
	onUnreadable?: (listing: UnreadableListing) => void,
): Generator<SessionListing> {
	const roots = listWorktreeRoots(directory);
	const candidates = AGENT_ADAPTERS[program].listCandidateFiles(roots).flatMap((file) => {
		const stats = statSync(file, { throwIfNoEntry: false });
		return stats?.isFile() ? { program, file: resolve(file), changedAt: stats.mtimeMs, size: stats.size } : [];
	});
	for (const candidate of candidates.sort((a, b) => b.changedAt - a.changedAt)) {
		try {
			const session = readSessionListing(candidate, roots);
			if (session) yield session;
		} catch (error) {
			onUnreadable?.({ ...candidate, error });
		}
	}
}

/** Returns the name of a listed session, neither masked nor truncated. Undefined if it has none or is unreadable. */
export function readSessionName({ program, file }: SessionListing): string | undefined {
	try {
		return AGENT_ADAPTERS[program].findSessionName?.(readSessionFile(file));
	} catch {
		return undefined;
	}
}

/** Returns up to `limit` sessions of each program in `directory`, newest first. */
export function listRecentSessions(
	programs: readonly AgentProgram[],
	directory: string,
	limit: number,
): SessionListing[] {
	return programs
		.flatMap((program) => iterateSessions(program, directory).take(limit).toArray())
		.sort((a, b) => b.changedAt - a.changedAt);
}
