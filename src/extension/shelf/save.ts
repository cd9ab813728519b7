// Saves a handoff's dossier to the shelf and, if it has a recipient, sends it after confirmation.

import { existsSync } from "node:fs";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { ProjectState } from "../../dossier/build.ts";
import type { PendingSteps, StoredDossier } from "../../queue/journal.ts";
import { findFirstRequest } from "../../record/user-messages.ts";
import { replaceHandoffDocument, saveHandoff } from "../../shelf/actions/save.ts";
import { proposeFirstSend, resolveDestination, type SendDestination } from "../../shelf/actions/send.ts";
import { supersedeEarlierSaves } from "../../shelf/actions/supersede.ts";
import { captureCode, type SavedCode } from "../../shelf/changes/saved-code.ts";
import { createShelfContext, type ShelfContext } from "../../shelf/context.ts";
import { validateDocument } from "../../shelf/document.ts";
import { UnconfirmedPushError } from "../../shelf/errors.ts";
import { createHandoffId, type Handoff } from "../../shelf/handoff.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { storeDossierEdit } from "../dossier-edit.ts";
import type { Session } from "../session.ts";
import { reviewDossier } from "../ui/dossier-editor.ts";
import { confirmSend, type DialogRunner, findLastTakenId, runWithShelfContext } from "./dialogs.ts";
import { watchSentFiles } from "./path-claims.ts";

/** A handoff id and destination that are prepared before the dossier is written. */
export interface ShelfSavePlan {
	readonly id: string;
	/** Throws if one of the five required sections is missing. */
	validateDocument(document: string): void;
	/**
	 * Takes the snapshot of the code, when `projectPromise` has resolved. It is deleted if `signal` aborts before
	 * `saveDocument` is called. Rejects if git cannot identify the repository.
	 */
	captureCode(projectPromise: Promise<ProjectState>, signal: AbortSignal): Promise<void>;
	/** Saves `dossier`, and sends it if there is a recipient and the user confirms. Resolves to the user's notice. */
	saveDocument(
		ctx: ExtensionContext,
		dossier: StoredDossier,
		signal: AbortSignal,
		project?: ProjectState,
	): Promise<string>;
}

/**
 * Shows what would be sent, and lets the user edit it, until they confirm or decline. Resolves to the send result, or
 * to undefined if they decline or the operation is aborted.
 */
async function confirmAndSend(
	session: Session,
	shelfContext: ShelfContext,
	runDialog: DialogRunner,
	savedHandoff: Handoff,
	destination: SendDestination,
	{ carried: savedRecord, decoratedTexts }: StoredDossier,
) {
	const { ctx } = session;
	for (let handoff = savedHandoff; ;) {
		const proposal = await proposeFirstSend(shelfContext, handoff, destination);
		const answer = await runDialog(() => confirmSend(ctx, proposal, { signal: shelfContext.signal, canEdit: true }));
		if (answer === "no" || shelfContext.signal?.aborted) return undefined;
		if (answer === "yes") return proposal.execute();
		for (let text = proposal.document; text !== undefined;) {
			const editorText: string = text;
			text = await runDialog(() => reviewDossier(session, editorText));
			try {
				if (text === undefined) break;
				validateDocument(text);
				const dossier = { carried: shelfContext.localStore.readRecord(handoff.id) ?? savedRecord, decoratedTexts };
				const { record } = storeDossierEdit(session, dossier, proposal.document ?? editorText, text);
				handoff = await replaceHandoffDocument(shelfContext, handoff, text, record);
				break;
			} catch (error) {
				// The loop reopens the editor with the rejected text.
				session.notifyUser(getErrorMessage(error), "error");
			}
		}
	}
}

/** Validates the recipient, note and UI mode, so that an error is thrown before the notes are paid for. */
export async function planShelfSave(
	session: Session,
	ctx: ExtensionContext,
	{ id = createHandoffId(), to, note }: NonNullable<PendingSteps["shelf"]>,
): Promise<ShelfSavePlan> {
	if (to === undefined && note)
		throw new Error("A note needs a recipient. Name one, as in /sh --to WHO, or leave out the note.");
	// Without a recipient, the context is created while `git status` runs.
	let contextPromise: Promise<ShelfContext> | undefined;
	const openContext = (): Promise<ShelfContext> =>
		(contextPromise ??= createShelfContext(session.dataDirectory, ctx.cwd, "pi"));
	const address = to === undefined ? undefined : (await resolveDestination(await openContext(), to, note)).to;
	if (address && !ctx.hasUI) {
		throw new Error(
			"Sending needs your confirmation, and Pi cannot ask in this mode. Use /sh --save, then pi-handoff send.",
		);
	}

	let unsavedCode: SavedCode | undefined;
	const capturePlanCode: ShelfSavePlan["captureCode"] = async (projectPromise, signal) => {
		const [localContext, { workspace }] = await Promise.all([openContext(), projectPromise]);
		unsavedCode = await captureCode(localContext, id, workspace);
		const discardCode = (): void => {
			try {
				if (unsavedCode) localContext.localStore.deleteWorkingFiles(id);
			} catch {
				// An error in an abort listener would end Pi. A later save deletes the snapshot as abandoned.
			}
		};
		if (signal.aborted) discardCode();
		else signal.addEventListener("abort", discardCode);
	};

	const saveDocument: ShelfSavePlan["saveDocument"] = async (ctx, dossier, signal, project) => {
		const localContext = await openContext();
		// Another save deletes a snapshot that has had no handoff for an hour, as during a long edit. The new one must not
		// combine the old `git status` with the current files, so `project` is then discarded too.
		const isSnapshotLost =
			localContext.root && !unsavedCode?.warning && !existsSync(localContext.localStore.getSnapshotDirectory(id));
		const capturedState = isSnapshotLost ? {} : { project, code: unsavedCode };
		unsavedCode = undefined;
		const { text: document, carried: record } = dossier;
		const hasGoal = record.words.some(({ kind, place }) => kind === "goal" && place === record.places);
		const firstRequest = findFirstRequest(record.words)?.text;
		// A recovered handoff may have been saved before it was interrupted.
		const savedHandoff =
			(await localContext.localStore.get(id)) ??
			(await saveHandoff(localContext, document, {
				id,
				record,
				title: hasGoal ? dossier.task : undefined,
				firstRequest,
				...capturedState,
				parent: findLastTakenId(ctx),
			}));
		if (!address) {
			const replacementNotice = await supersedeEarlierSaves(localContext, savedHandoff);
			const savedNotice = `Saved handoff ${id}.\nTo continue it in another session: /takeover ${id}`;
			return [savedNotice, ...localContext.warnings, replacementNotice].join("\n").trim();
		}
		const notSentMessage = `Nothing was sent. The dossier is on your local shelf as handoff ${id}.`;
		const send = async (shelfContext: ShelfContext, runDialog: DialogRunner): Promise<string> => {
			const destination = await resolveDestination(shelfContext, address, note);
			try {
				const sendResult = await confirmAndSend(session, shelfContext, runDialog, savedHandoff, destination, dossier);
				if (sendResult) watchSentFiles(session, destination.root);
				return sendResult?.report ?? notSentMessage;
			} catch (error) {
				// A cancelled handoff shows no errors, so return the message that tells the user where the dossier is.
				if (shelfContext.signal?.aborted) return error instanceof UnconfirmedPushError ? error.message : notSentMessage;
				throw error;
			}
		};
		return signal.aborted ? notSentMessage : runWithShelfContext(session, ctx, send, signal);
	};
	return { id, validateDocument, captureCode: capturePlanCode, saveDocument };
}
