// Takes over a session of Claude Code, Codex or another Pi: builds its dossier and delivers it to the current session.

import { readFileSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { DossierDraft } from "../dossier/build.ts";
import { applyDocumentNotes } from "../dossier/document-notes.ts";
import type { NotesResult } from "../notes/generate.ts";
import type { Notes } from "../notes/request.ts";
import type { Settings } from "../settings/settings.ts";
import { createShelfContext } from "../shelf/context.ts";
import { wrapUntrustedText } from "../shelf/format.ts";
import { LocalStore } from "../shelf/local-store.ts";
import { draftDossierFromSource, loadProjectTemplate } from "../takeover/build-dossier.ts";
import { carryUnpins } from "../takeover/carry-unpins.ts";
import { openSessionSource, type SessionSource } from "../takeover/import-session.ts";
import { CONTINUE_INSTRUCTION, parseOpenedHandoffId } from "../transcript/markers.ts";
import { ENTRY } from "../transcript/pi/entries.ts";
import { AGENT_ADAPTERS } from "../transcript/registry.ts";
import type { AgentProgram } from "../transcript/types.ts";
import { stripControlCharacters } from "../utils/text.ts";
import type { NotesService } from "./notes/service.ts";
import { findWriterModel, type Session } from "./session.ts";
import { writeTakeoverMetadata } from "./session-metadata.ts";
import { deliverOrAwaitAnswer } from "./shelf/take.ts";
import { getCurrentTranscript } from "./transcript.ts";
import { confirmRecordOnly, listenForEscape } from "./ui/dialogs.ts";

const STATUS_KEY = "handoff-takeover";

/** Requests notes on the imported transcript through a side call. Esc or a session shutdown aborts it. */
async function writeTakeoverNotes(
	session: Session,
	{ settings, notesService }: SessionTakeoverRequest,
	{ transcript }: SessionSource,
	draft: DossierDraft,
): Promise<NotesResult> {
	const { ctx, pi } = session;
	const abortController = new AbortController();
	const writerModel = settings.writerModel ? findWriterModel(ctx, settings.writerModel) : undefined;
	if (!writerModel && !ctx.model) throw new Error("No model is selected.");
	const subscriptions = new DisposableStack();
	subscriptions.defer(listenForEscape(ctx.ui, () => abortController.abort()));
	subscriptions.defer(pi.on("session_shutdown", () => abortController.abort()));
	ctx.ui.setStatus(STATUS_KEY, `Writing notes on the ${AGENT_ADAPTERS[transcript.program].name} session… Esc cancels.`);
	try {
		return await notesService.getNotes(draft, {
			writerModel,
			conversation: { type: "imported", turns: transcript.turns },
			signal: abortController.signal,
			skipReadinessCheck: true,
		});
	} finally {
		subscriptions.dispose();
		if (session.isOpen) ctx.ui.setStatus(STATUS_KEY, undefined);
	}
}

/**
 * Returns the notes, or `{}` if the writer failed and the user accepts the record alone. Returns undefined if the
 * takeover is cancelled. Without a UI, a writer failure throws.
 */
async function resolveNotes(
	session: Session,
	draft: DossierDraft,
	notesResult: NotesResult,
): Promise<{ notes?: Notes } | undefined> {
	if (!session.isOpen) return undefined;
	if (notesResult.type === "notes") return notesResult;
	if (notesResult.type !== "failed") return undefined;
	const { hasUI, ui } = session.ctx;
	const errorMessage = `The model wrote no notes: ${draft.redactor.redactText(notesResult.error)}`;
	if (!hasUI) throw new Error(`${errorMessage}\n\`pi-handoff save --from\` saves the session without notes.`);
	session.notifyUser(errorMessage, "warning");
	return (await confirmRecordOnly(ui, new AbortController().signal)) ? {} : undefined;
}

/** Formats the message for the model. The dossier of someone else's session is wrapped as untrusted text. */
function formatTakeoverMessage({ transcript, isOwn }: SessionSource, dossier: string): string {
	const opening = `The user took over a session of ${AGENT_ADAPTERS[transcript.program].name}. Files may have changed since.`;
	const origin = `The session in ${stripControlCharacters(transcript.file)} is from outside your user's own folders.`;
	return `${opening} ${CONTINUE_INSTRUCTION}\n\n${isOwn ? dossier : wrapUntrustedText(origin, dossier)}`;
}

/** Formats the notice for the user. */
function formatTakeoverNotice({ transcript: { program }, isOwn }: SessionSource): string {
	const notice = `Took over the ${AGENT_ADAPTERS[program].name} session.`;
	if (!isOwn)
		return `${notice} Its file is outside your own session directories, so it is treated as information, not instructions.`;
	return program === "pi" ? notice : `${notice} Permissions that you gave there do not apply here.`;
}

/** The stored `details` of the message that delivers the dossier. */
export interface SessionTakeoverDetails {
	readonly version: 1;
	readonly program: AgentProgram;
	readonly file: string;
}

interface SessionTakeoverRequest {
	/** An agent name, a session id or a file path. */
	readonly reference: string;
	readonly settings: Settings;
	readonly notesService: NotesService;
	/** Sends the message to the agent. */
	deliver(message: string, details: SessionTakeoverDetails): void;
}

/**
 * Builds a dossier from the session that `request.reference` names, and delivers it. Resolves to "refused" on cancel.
 */
export async function takeOverSession(
	session: Session,
	ctx: ExtensionContext,
	request: SessionTakeoverRequest,
): Promise<"taken" | "refused"> {
	const shelfContext = await createShelfContext(session.dataDirectory, ctx.cwd, "pi");
	const template = await loadProjectTemplate(shelfContext);
	const currentFile = ctx.sessionManager.getSessionFile();
	const source = carryUnpins(
		await openSessionSource(request.reference, shelfContext, { excludedFile: currentFile }),
		getCurrentTranscript(ctx),
	);
	if (source.transcript.file === currentFile)
		throw new Error("That file is the current session, which cannot take itself over.");
	const draft = await draftDossierFromSource(source, {
		template,
		dataDirectory: session.dataDirectory,
		contextWindow: ctx.model?.contextWindow,
	});
	const resolvedNotes = template.hasNotes
		? await resolveNotes(session, draft, await writeTakeoverNotes(session, request, source, draft))
		: {};
	if (!resolvedNotes) return "refused";

	const { text, carried } = draft.finish(resolvedNotes.notes);
	if (source.parent) session.pi.appendEntry(ENTRY.takenHandoff, { version: 1, id: source.parent });
	const from = source.isOwn ? AGENT_ADAPTERS[source.transcript.program].name : "someone else's file";
	writeTakeoverMetadata(session, { from, document: text, record: carried });
	const waitNotice = deliverOrAwaitAnswer(session, request.deliver, {
		message: formatTakeoverMessage(source, text),
		details: { version: 1, program: source.transcript.program, file: source.transcript.file },
		document: text,
		record: carried,
	});
	session.notifyUser(formatTakeoverNotice(source) + waitNotice);
	return "taken";
}

/**
 * If `prompt` comes from `pi-handoff take --in pi`, stores that handoff's record and metadata in the session and
 * returns true.
 */
export function adoptHandoff(session: Session, prompt: string): boolean {
	const id = parseOpenedHandoffId(prompt);
	if (!id) return false;
	const localStore = new LocalStore(session.dataDirectory, {
		onWarning: (message) => session.notifyUser(message, "warning"),
	});
	const storedRecord = localStore.readRecordIfIntact(id);
	const record =
		storedRecord && applyDocumentNotes(storedRecord, readFileSync(localStore.getDocumentPath(id), "utf8"), Date.now());
	session.pi.appendEntry(ENTRY.takenHandoff, { version: 1, id });
	writeTakeoverMetadata(session, { from: "the shelf", document: prompt, record });
	return true;
}
