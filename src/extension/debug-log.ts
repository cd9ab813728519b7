// Writes `debug.log`, which records the phases, timings and errors of handoffs when the `debug` setting is on.

import { appendFileSync, renameSync, statSync } from "node:fs";
import { join } from "node:path";
import type { HandoffEvent, HandoffState } from "../handoff/state-machine.ts";
import { type RedactedText, Redactor } from "../redaction/redactor.ts";
import { getErrorMessage } from "../utils/errors.ts";
import { createPrivateDirectory, PRIVATE_FILE_MODE } from "../utils/fs.ts";
import { createCurrentRedactor } from "./redaction.ts";
import type { Session } from "./session.ts";

const MAX_LOG_BYTES = 1024 * 1024;

/**
 * Returns the loggable part of `event`. Never includes prompts or dossiers, because users attach the log to bug
 * reports.
 */
function formatEventDetail(event: HandoffEvent): string {
	if ("error" in event) return event.error;
	if ("reason" in event) return event.reason;
	if ("choice" in event) return event.choice;
	if ("options" in event) {
		const { automatic, attended, now, edit, shelf } = event.options;
		return JSON.stringify({ automatic, attended, now, edit, shelf: shelf && true });
	}
	return "";
}

/** Between two sessions, the transcript cannot be read, and the project is the process's working directory. */
function redactDetail(session: Session, detail: string): RedactedText | "" {
	if (!detail) return "";
	const redactor = session.isOpen ? createCurrentRedactor(session) : new Redactor().addProject(process.cwd());
	return redactor.redactPreview(detail, 500);
}

/**
 * Appends a line with `detail` redacted and truncated, rotating the log above `MAX_LOG_BYTES`. Returns an error message
 * if the line could not be written.
 */
export function appendDebugLog(session: Session, label: string, detail: string): string | undefined {
	const { dataDirectory } = session;
	const path = join(dataDirectory, "debug.log");
	try {
		createPrivateDirectory(dataDirectory);
		if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > MAX_LOG_BYTES) renameSync(path, `${path}.old`);
		const line = `${new Date().toISOString()} pid ${process.pid} ${label} ${redactDetail(session, detail)}`;
		appendFileSync(path, `${line.trimEnd()}\n`, { mode: PRIVATE_FILE_MODE });
		return undefined;
	} catch (error) {
		return `Cannot write ${path}: ${getErrorMessage(error)}`;
	}
}

/** Logs a state transition. A write error is shown only for the `start` event, so once for each handoff. */
export function logTransition(
	session: Session,
	elapsedMs: number,
	previousState: HandoffState,
	event: HandoffEvent,
	nextState: HandoffState,
): void {
	const label = `+${Math.round(elapsedMs)} ms ${previousState.phase} → ${nextState.phase} (${event.type})`;
	const errorMessage = appendDebugLog(session, label, formatEventDetail(event));
	if (errorMessage && event.type === "start") session.notifyUser(errorMessage, "warning");
}
