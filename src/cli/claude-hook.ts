// Implements `/compact handoff:GOAL` for Claude Code. Only the PreCompact hook receives the goal and only the later
// SessionStart hook can add model context, so the dossier passes between them in a file.

import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { type JsonObject, toObject, toStringOrEmpty } from "../transcript/jsonl.ts";
import { HANDOFF_PREFIX_PATTERN } from "../transcript/markers.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { importModule } from "../utils/lazy-import.ts";
import { writeStderr, writeStdout } from "./terminal.ts";

const importDossierModule = () => importModule(() => import("../takeover/compaction-dossier.ts"));

/** Returns the dossier file for `event.session_id`. One file per session keeps concurrent sessions apart. */
function getPendingDossierPath(dataDirectory: string, event: JsonObject): string {
	const sessionId = toStringOrEmpty(event.session_id);
	if (!/^[\w-]+$/.test(sessionId)) throw new Error(`Invalid session_id "${sessionId}" in the hook input.`);
	return join(dataDirectory, "compacting", `${sessionId}.md`);
}

/**
 * Handles one hook event and resolves to the text that Claude Code adds to the model's context. The text is empty
 * except for the SessionStart event that follows a `/compact handoff:`.
 */
async function handleCompactionEvent(dataDirectory: string, event: JsonObject): Promise<string> {
	// A subagent's compaction has the `session_id` of its parent session, and must not touch that session's file.
	if (event.agent_id) return "";
	if (event.hook_event_name === "SessionStart" && event.source !== "compact") {
		// Fills the compile cache from an async hook, because the first import after an install is slow.
		await importDossierModule();
		return "";
	}
	const dossierPath = getPendingDossierPath(dataDirectory, event);
	const instructions = toStringOrEmpty(event.custom_instructions);
	const isAfterCompaction = event.hook_event_name === "SessionStart";
	const pendingDossier = isAfterCompaction && existsSync(dossierPath) ? readFileSync(dossierPath, "utf8") : "";
	// This also removes a stale file from a failed or cancelled compaction.
	rmSync(dossierPath, { force: true });
	if (event.hook_event_name === "PreCompact" && HANDOFF_PREFIX_PATTERN.test(instructions)) {
		const { writeCompactionDossier } = await importDossierModule();
		const [transcriptPath, cwd] = [toStringOrEmpty(event.transcript_path), toStringOrEmpty(event.cwd) || process.cwd()];
		await writeCompactionDossier(dossierPath, {
			dataDirectory,
			cwd,
			transcriptPath,
			goal: instructions.replace(HANDOFF_PREFIX_PATTERN, "").trim(),
		});
	}
	return pendingDossier;
}

/** Handles the hook event on standard input. Errors are printed, not thrown. */
export async function runHook(dataDirectory: string): Promise<void> {
	try {
		const context = await handleCompactionEvent(dataDirectory, toObject(await json(process.stdin)));
		if (context) await writeStdout(context);
	} catch (error) {
		// Exit with status 0, because Claude Code may treat any other status as a veto of the compaction.
		writeStderr(`pi-handoff: ${getErrorMessage(error)}`);
	}
}
