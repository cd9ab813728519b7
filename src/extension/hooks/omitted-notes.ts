// Watches for tool results to which numbered notes must be appended, in a session whose dossier had to omit some.

import { getUnvalidatedRecord, type SessionEntry } from "../../transcript/pi/entries.ts";
import { importModule } from "../../utils/lazy-import.ts";
import type { Session } from "../session.ts";

/** Subscribes only while the session's record has omitted entries, so other sessions pay nothing for a tool call. */
export function watchOmittedNotes(session: Session): void {
	const { pi } = session;
	let unsubscribe: (() => void) | undefined;
	let checkedEntryCount = 0;
	pi.on("session_tree", () => {
		checkedEntryCount = 0;
	});
	const updateSubscription = (): void => {
		const entries = session.ctx.sessionManager.getEntries();
		const hasNewRecord = entries.slice(checkedEntryCount).some((entry) => hasOmittedNotes(entry));
		checkedEntryCount = entries.length;
		if (!hasNewRecord) return;
		unsubscribe?.();
		let appender: Promise<import("./note-appender.ts").NoteAppender> | undefined;
		unsubscribe = pi.on("tool_result", async (event) => {
			// A script gets a nested call's result as data, and could write it back to the file.
			if (event.parentToolCallId) return undefined;
			appender ??= importModule(() => import("./note-appender.ts")).then(
				({ NoteAppender }) => new NoteAppender(session),
			);
			return (await appender).appendNotes(event);
		});
	};
	pi.on("agent_start", updateSubscription);
	pi.on("session_compact", updateSubscription);
}

function hasOmittedNotes(entry: SessionEntry): boolean {
	return getUnvalidatedRecord(entry)?.numbered?.entries.some(({ omitted }) => omitted) ?? false;
}
