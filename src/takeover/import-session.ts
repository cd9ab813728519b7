// Finds and reads the session file of Pi, Claude Code or Codex from which work is taken over.

import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { getHopNumber, stripHopLabel } from "../chain/summary.ts";
import { applyDocumentNotes } from "../dossier/document-notes.ts";
import { listWorktreeRoots } from "../git/worktrees.ts";
import { type RedactedText, Redactor } from "../redaction/redactor.ts";
import { TurnScanner } from "../redaction/turn-scanner.ts";
import type { ShelfContext } from "../shelf/context.ts";
import { parseSelectedHandoffId } from "../shelf/format.ts";
import { readHandoffDocument } from "../shelf/store.ts";
import { parseClaimedHandoffId, parseOpenedHandoffId, parseOwnMcpToolName } from "../transcript/markers.ts";
import {
	AGENT_ADAPTERS,
	AGENT_PROGRAMS,
	findAgentProgram,
	isInOwnSessionDirectory,
	iterateSessions,
	readSessionName,
	readTranscript,
	type SessionListing,
	type UnreadableListing,
} from "../transcript/registry.ts";
import type { AgentProgram, ToolCall, ToolOutcome, Transcript, Turn } from "../transcript/types.ts";
import { describeReadError } from "../utils/errors.ts";
import { expandHome } from "../utils/paths.ts";
import { formatAge } from "../utils/text.ts";
import { type RelocatedSession, relocateSession } from "./relocate-session.ts";

/** Returns the id of the handoff that a successful `pi-handoff take` command or MCP `take` call claimed. */
function findIdTakenByCall(call: ToolCall | undefined, outcome: ToolOutcome | undefined): string | undefined {
	if (!call || !outcome || outcome.failed) return undefined;
	const { tool, action } = call;
	if (action.kind === "shell") {
		const match = /\bpi-handoff(?:\.js)?"? take\b(?: (\d{8}-[0-9a-f]{8}))?/.exec(action.command);
		return match ? (match[1] ?? parseSelectedHandoffId(outcome.text)) : undefined;
	}
	return parseOwnMcpToolName(tool) === "take" ? parseClaimedHandoffId(outcome.text) : undefined;
}

/** Returns the id of the handoff taken in `turn`, by the opening prompt of `take --in` or by a tool call. */
function findTakenHandoffId(turn: Turn): string | undefined {
	if (turn.type === "prompt") return turn.from === "dossier" ? parseOpenedHandoffId(turn.text) : undefined;
	if (turn.type !== "result") return undefined;
	return turn.nested.reduce(
		(id, { call, outcome }) => id ?? findIdTakenByCall(call, outcome),
		findIdTakenByCall(turn.call, turn),
	);
}

/**
 * Inserts the record and the dossier of each of the user's own handoffs at the turn that took it, replacing an opening
 * prompt. Pi stores that record in the session, but other agents cannot, so it is read from `localStore`. `parent` is
 * the id of the last handoff taken.
 */
async function insertTakenHandoffs(
	sourceTurns: readonly Turn[],
	localStore: ShelfContext["localStore"],
): Promise<{ turns: readonly Turn[]; parent?: string }> {
	const turns: Turn[] = [];
	const takenIds = new Set<string>();
	for (const turn of sourceTurns) {
		const id = findTakenHandoffId(turn);
		const handoff = id && !takenIds.has(id) && (await localStore.get(id));
		if (handoff) takenIds.add(handoff.id);
		const record = handoff && localStore.readRecord(handoff.id);
		if (!record || turn.type === "result") turns.push(turn);
		if (!record) continue;
		const metadata = { id: turn.id, timestamp: turn.timestamp };
		const text = await readHandoffDocument(localStore, handoff);
		turns.push(
			{ type: "record", ...metadata, record: applyDocumentNotes(record, text, turn.timestamp) },
			{ type: "prompt", ...metadata, from: "dossier", text, images: [] },
		);
	}
	return { turns, parent: [...takenIds].at(-1) };
}

/** A session that was read for a takeover. */
export interface SessionSource extends RelocatedSession {
	readonly transcript: Transcript & { readonly file: string };
	/** True if the file is in one of the user's session directories. Only then do its messages count as the user's. */
	readonly isOwn: boolean;
	/** The id of the last handoff that the session took from the shelf. */
	readonly parent?: string;
	/** See `DraftOptions.scanner`. */
	readonly scanner?: TurnScanner;
}

export const isSessionId = (text: string): boolean => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text);

/**
 * Returns the newest session of any of `programs` in the project at `directory`. Throws if there is none, or if a newer
 * file is unreadable, because an older session would be the wrong work.
 */
export function findNewestSession(
	programs: readonly AgentProgram[],
	directory: string,
	excludedFile?: string,
): SessionListing {
	const listings: (SessionListing | UnreadableListing)[] = [];
	for (const program of programs) {
		const sessions = iterateSessions(program, directory, (listing) => listings.push(listing));
		listings.push(...sessions.filter(({ file }) => file !== excludedFile).take(1));
	}
	const [newest] = listings.sort((a, b) => b.changedAt - a.changedAt);
	if (newest && "error" in newest)
		throw new Error(
			`${newest.file} is the newest session file, but cannot be read: ${describeReadError(newest.error)}.\n` +
				"To use another session, find its file with `pi-handoff sessions`, and pass it to `pi-handoff save --from`.",
			{ cause: newest.error },
		);
	if (newest) return newest;
	const problems = programs.map((program) => {
		const { name, getSessionDirectories } = AGENT_ADAPTERS[program];
		return `${name} has no session of ${directory} in ${getSessionDirectories()[0]}.`;
	});
	throw new Error(problems.join("\n"));
}

function resolveSessionFile(
	sessionSpecifier: string,
	{ root, cwd }: ShelfContext,
	excludedFile: string | undefined,
): string {
	const program = findAgentProgram(sessionSpecifier);
	if (program) return findNewestSession([program], root ?? cwd, excludedFile).file;
	const files = isSessionId(sessionSpecifier)
		? AGENT_PROGRAMS.flatMap((agent) => AGENT_ADAPTERS[agent].listCandidateFiles(listWorktreeRoots(root ?? cwd)))
		: [];
	return files.find((file) => basename(file).includes(sessionSpecifier)) ?? resolve(cwd, expandHome(sessionSpecifier));
}

/** Below this file size, the scan for secrets takes less time than a worker thread needs to start. */
const MIN_WORKER_FILE_BYTES = 8_000_000;

/** Parses a session file. Throws if it is unreadable or has neither a prompt nor a reply. */
function readConversation(file: string): { transcript: Transcript; scanner: TurnScanner } {
	try {
		const scanner = new TurnScanner({ useWorker: statSync(file).size >= MIN_WORKER_FILE_BYTES });
		const transcript = readTranscript(file, (result) => scanner.addEarlyResult(result));
		if (transcript.turns.some(({ type }) => type === "prompt" || type === "reply")) return { transcript, scanner };
		throw new Error("it holds no conversation with a user");
	} catch (error) {
		throw new Error(`${file} cannot be taken over: ${describeReadError(error)}.`, { cause: error });
	}
}

/**
 * Removes the recorded start points from another person's session. They are passed to git, so they must not come from
 * an untrusted file.
 */
function removeStartPoints(turns: readonly Turn[], startedAt: number): Turn[] {
	return turns.flatMap((turn): Turn | [] => {
		if (turn.type === "start") return [];
		return "record" in turn && turn.record ? { ...turn, record: { ...turn.record, start: { at: startedAt } } } : turn;
	});
}

interface OpenSourceOptions {
	/** The running session's file, which is skipped in the search for the newest session. */
	readonly excludedFile?: string;
	/** Treats the file as the user's own in any directory. Set when the agent itself supplied the path. */
	readonly isTrusted?: boolean;
}

/**
 * Reads the session that `sessionSpecifier` identifies: an agent's name (for its newest session in this project), a
 * session id or a file path.
 */
export async function openSessionSource(
	sessionSpecifier: string,
	shelfContext: ShelfContext,
	{ excludedFile, isTrusted }: OpenSourceOptions = {},
): Promise<SessionSource> {
	const file = resolveSessionFile(sessionSpecifier, shelfContext, excludedFile);
	const isOwn = isTrusted || isInOwnSessionDirectory(file);
	const { transcript: originalTranscript, scanner } = readConversation(file);
	const { transcript, ...location } = relocateSession(originalTranscript, isOwn, shelfContext);
	const { turns, parent } =
		isOwn && transcript.program !== "pi"
			? await insertTakenHandoffs(transcript.turns, shelfContext.localStore)
			: {
					turns: isOwn ? transcript.turns : removeStartPoints(transcript.turns, transcript.startedAt),
					parent: undefined,
				};
	return { ...location, transcript: { ...transcript, file, turns }, isOwn, parent, scanner };
}

const MAX_TITLE_LENGTH = 70;

/** Returns the position of a listed session in its chain, starting at 1. */
export function getListedHopNumber({ chain }: SessionListing): number {
	return getHopNumber(chain.turns.findLast((turn) => turn.type === "record")?.record);
}

/**
 * Returns a function that gets the title of a session of the project at `cwd`: its name or else its first request,
 * redacted and truncated to `MAX_TITLE_LENGTH`.
 */
export function createTitleFormatter(dataDirectory: string, cwd: string): (session: SessionListing) => RedactedText {
	const projectRedactor = new Redactor().addProject(cwd);
	return (session) => {
		const { firstRequest, chain } = session;
		const name = stripHopLabel(readSessionName(session) ?? "", getListedHopNumber(session));
		const title = projectRedactor.redactPreview(name || firstRequest.trim() || "Untitled", MAX_TITLE_LENGTH * 10);
		return new Redactor().addChainDeletions(dataDirectory, chain).redactPreview(title, MAX_TITLE_LENGTH);
	};
}

/** Formats a session for a list: its agent, its hop number from hop 2 on, its age and its title. */
export function describeSession(session: SessionListing, title: RedactedText): string {
	const hopNumber = getListedHopNumber(session);
	const hopLabel = hopNumber > 1 ? `, hop ${hopNumber}` : "";
	return `${AGENT_ADAPTERS[session.program].name}${hopLabel}, ${formatAge(session.changedAt)}: ${title}`;
}
