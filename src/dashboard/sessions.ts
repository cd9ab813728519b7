// Reads what the page shows about the user's sessions: the names in a handoff's chain, and which agent has one to save.

import { basename } from "node:path";
import { readSessionSummary } from "../chain/summary.ts";
import { formatSessionName } from "../chain/table.ts";
import type { ShelfContext } from "../shelf/context.ts";
import type { Handoff } from "../shelf/handoff.ts";
import { createHandoffRedactor } from "../shelf/redaction.ts";
import { AGENT_PROGRAMS, listRecentSessions } from "../transcript/registry.ts";
import type { AgentProgram } from "../transcript/types.ts";

/** Each name costs a read of a whole session file, so only the newest sessions of a chain are named. */
const MAX_NAMED_SESSIONS = 10;

/**
 * Maps entries of `handoff.sessions` to the redacted names that Pi's /resume shows. Omits a session that is not a Pi
 * session on this machine. Never throws, because the handoff can be shown without the names.
 */
export function readSessionNames(context: ShelfContext, handoff: Handoff): Map<string, string> {
	try {
		const files = context.localStore.readRecord(handoff.id)?.chain.slice(-MAX_NAMED_SESSIONS) ?? [];
		const sessions = files.map(readSessionSummary).filter(({ unreadableReason }) => !unreadableReason);
		if (sessions.length === 0) return new Map();
		const redactor = createHandoffRedactor(context, handoff, "local");
		return new Map(sessions.map((session) => [basename(session.file, ".jsonl"), formatSessionName(session, redactor)]));
	} catch {
		return new Map();
	}
}

/** Returns the agent that has the project's newest session, or undefined if there is no session. */
export function findNewestSessionProgram({ root, cwd }: ShelfContext): AgentProgram | undefined {
	return listRecentSessions(AGENT_PROGRAMS, root ?? cwd, 1)[0]?.program;
}
