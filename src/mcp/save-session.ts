// Implements the `save_session` tool. Imported on first use, so that the server starts without the dossier modules.

import type { CallToolResult } from "@modelcontextprotocol/server";
import type { Goal } from "../dossier/dossier.ts";
import { parseWriterReply } from "../notes/response.ts";
import { supersedeEarlierSaves } from "../shelf/actions/supersede.ts";
import type { ShelfContext } from "../shelf/context.ts";
import { draftDossierFromSource, loadProjectTemplate, shelveSource } from "../takeover/build-dossier.ts";
import { isSessionId, openSessionSource, type SessionSource } from "../takeover/import-session.ts";
import { formatNotesPrompt } from "../takeover/notes-prompt.ts";
import type { Turn } from "../transcript/types.ts";
import { createSavedResult, createToolResult } from "./results.ts";

const HANDOFF_COMMAND_PATTERN = /^\/(?:pi-blitz-handoff:)?handoff(?:\s+|$)/;

const hasSaveSessionCall = (turn: Turn): boolean =>
	turn.type === "reply" && turn.calls.some(({ tool }) => tool.endsWith("save_session"));

/**
 * Removes the save request from a session that saves itself: the turns from a final `/handoff` prompt, or else from the
 * first `save_session` call after the last prompt. The request is not part of the work, and must not count as the
 * answer to an open question. The argument of `/handoff` becomes the goal if the session is the user's own.
 */
function trimSaveRequest(source: SessionSource): { source: SessionSource; goal?: Goal } {
	const { turns } = source.transcript;
	const lastPromptIndex = turns.findLastIndex(({ type }) => type === "prompt");
	const prompt = turns[lastPromptIndex];
	const commandText = prompt?.type === "prompt" && HANDOFF_COMMAND_PATTERN.test(prompt.text) ? prompt.text : undefined;
	const endIndex = commandText
		? lastPromptIndex
		: turns.findIndex((turn, index) => index > lastPromptIndex && hasSaveSessionCall(turn));
	const goalText = commandText?.replace(HANDOFF_COMMAND_PATTERN, "");
	return {
		source: { ...source, transcript: { ...source.transcript, turns: endIndex < 0 ? turns : turns.slice(0, endIndex) } },
		goal: goalText && source.isOwn ? { text: goalText, by: "user" } : undefined,
	};
}

/**
 * Saves the session `from` to the shelf, with `notesText` as its notes. If `shouldRequestNotes` is set, `notesText` is
 * undefined and the template has questions, returns the notes request instead and saves nothing.
 */
export async function saveSession(
	shelfContext: ShelfContext,
	from: string,
	notesText: string | undefined,
	shouldRequestNotes: boolean,
): Promise<CallToolResult> {
	const wholeSource = await openSessionSource(from, shelfContext);
	const { source, goal } = trimSaveRequest(wholeSource);
	const draft = await draftDossierFromSource(source, {
		template: await loadProjectTemplate(shelfContext),
		dataDirectory: shelfContext.dataDirectory,
		goal,
	});
	const titles = draft.getQuestions().map(({ title }) => title);
	if (shouldRequestNotes && notesText === undefined && titles.length > 0) {
		// The caller's own session ends with its save request. So does one that was saved earlier, but only the caller's
		// is named by its id.
		const isCaller = source.transcript.turns.length < wholeSource.transcript.turns.length && isSessionId(from);
		const request = `${formatNotesPrompt(draft, isCaller ? "sameSession" : "otherSession")}\nDo call one tool: save_session again, with that reply as \`notes\`.`;
		return createToolResult(request, { request });
	}
	const parsedReply = notesText
		? parseWriterReply({ text: notesText, calls: [], ending: "finished" }, titles, draft.roles)
		: undefined;
	if (parsedReply && parsedReply.type !== "notes")
		throw new Error(`Nothing was saved. The notes need these headings, each with its text: ${titles.join(", ")}.`);
	const handoff = await shelveSource(
		shelfContext,
		source,
		draft.finish(parsedReply && { sections: parsedReply.notes, covers: draft.covers }),
		{ project: draft.project },
	);
	return createSavedResult(shelfContext, handoff, await supersedeEarlierSaves(shelfContext, handoff));
}
