// Builds the transcript of the running Pi session.

import { getCurrentSystemMessage, type SystemMessage } from "@earendil-works/pi-ai";
import type { ExtensionContext, SessionEntry } from "@earendil-works/pi-coding-agent";
import { createPiTranscript } from "../transcript/pi/parser.ts";
import type { Transcript, Turn } from "../transcript/types.ts";

/**
 * Marks the result of an unknown or question tool as ending the run if it predates this process. Such a tool may have
 * ended the run while the extension was not loaded to record it, so a session resumed there waits for the user.
 */
function inferRunEnd(turn: Turn): Turn {
	const mayEndRun =
		turn.type === "result" &&
		turn.from !== "user" &&
		(turn.call?.action.kind === "other" || turn.call?.action.kind === "ask");
	return mayEndRun && turn.timestamp < performance.timeOrigin ? { ...turn, endsRun: true } : turn;
}

/** Returns the transcript of the current branch. */
export function getCurrentTranscript({ sessionManager, cwd }: ExtensionContext): Transcript {
	const transcript = createPiTranscript({
		file: sessionManager.getSessionFile(),
		cwd,
		entries: sessionManager.getEntries(),
		leafId: sessionManager.getLeafId(),
	});
	return { ...transcript, turns: transcript.turns.map(inferRunEnd) };
}

/** Returns the system prompt and tools that are in effect at the end of `branch`, merged into one message. */
export function findSystemMessage(branch: readonly SessionEntry[]): SystemMessage | undefined {
	return getCurrentSystemMessage(
		branch.flatMap((entry) => (entry.type === "message" && entry.message.role === "system" ? entry.message : [])),
	);
}
