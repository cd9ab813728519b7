// Sends a local handoff to a teammate, or forwards a team handoff that the current user holds.

import { filterDocumentForAudience } from "../../dossier/parse.ts";
import type { ChainMember } from "../../redaction/deletion-store.ts";
import { getSettingsPath } from "../../settings/settings.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { formatCount } from "../../utils/text.ts";
import { collectForwardedCode, collectSavedCode } from "../changes/collect.ts";
import type { CodeReview } from "../changes/review.ts";
import { isCurrentUser, type ShelfContext } from "../context.ts";
import { assertNoteLength, prepareDocument } from "../document.ts";
import { BadRequestError, ConflictError, UnconfirmedPushError } from "../errors.ts";
import { describeThread, formatFields, type LabelledField } from "../format.ts";
import type { GitStore } from "../git-store.ts";
import {
	deriveStatus,
	findLastSentEvent,
	getHandoffStatus,
	getHolderAddress,
	getSender,
	type Handoff,
	type ShelfEvent,
} from "../handoff.ts";
import { resolveRecipient, toPortableProject } from "../identity.ts";
import { saveSentFilesSnapshot } from "../news.ts";
import { assertSameProject, findHandoff } from "../query.ts";
import { createHandoffRedactor, redactHandoff, removeLaterDeletions } from "../redaction.ts";
import { recordSendOutcome, removeSendAttempts, toAttemptEvent } from "../send-attempts.ts";
import { assertStatus, commitEvent, createShelfEvent, createStatusConflict, readHandoffDocument } from "../store.ts";
import { type ActionResult, describeRemote, type Proposal, publishLastEvent } from "./proposal.ts";
import { describeUnknownRecipient } from "./recipient.ts";

export interface SendDestination {
	readonly teamStore: GitStore;
	/** The root of the working tree whose code is sent. */
	readonly root: string;
	/** The recipient's e-mail address. */
	readonly to: string;
	/** The note as the user typed it. It is redacted before it is sent. */
	readonly note: string;
}

/** Validates the note, the settings and the project, and resolves `recipient`. Needs no document and no network. */
export async function resolveDestination(
	context: ShelfContext,
	recipient: string,
	note = "",
): Promise<SendDestination> {
	const { root, cwd } = context;
	assertNoteLength(note, "note");
	const teamStore = await context.getTeamStore();
	if (!teamStore) {
		const exampleConfig = `{ "projects": { ${JSON.stringify(root ?? cwd)}: { "teamRemote": "git@example.com:team/handoffs.git" } } }`;
		throw new BadRequestError(
			`Nothing was sent: this project has no teamRemote. Set it to a private git remote that your team can push to, with /sh-config project.teamRemote URL in Pi, or in ${getSettingsPath(context.dataDirectory)}:\n${exampleConfig}`,
		);
	}
	if (!root || toPortableProject(context.project).keys.length === 0) {
		throw new BadRequestError(
			"Nothing was sent: a teammate can take a handoff only in a git repository that has a commit.",
		);
	}
	return { teamStore, root, to: await resolveRecipient(recipient, cwd), note };
}

/** A proposal to send a handoff. It includes the document, so that the user can read it before confirming. */
export interface SendProposal extends Proposal {
	/** Undefined when forwarding, because the document is already on the remote. */
	readonly document?: string;
	readonly review: CodeReview;
}

/** Runs the side effects of a successful push, and builds the report. */
async function completeSend(
	context: ShelfContext,
	{ teamStore, root }: Pick<SendDestination, "teamStore" | "root">,
	handoff: Handoff,
	reportFields: readonly LabelledField[],
	recipientWarning: string | undefined,
): Promise<ActionResult> {
	saveSentFilesSnapshot(context.dataDirectory, root, handoff);
	await publishLastEvent(context, handoff);
	const sentMessage = `Sent handoff ${handoff.id} to ${handoff.to} through ${teamStore.displayUrl}.`;
	const remedy = `Until it is taken, you can readdress it: pi-handoff send ${handoff.id} WHO`;
	const details = formatFields([
		["Unknown address", recipientWarning && `${recipientWarning}\n${remedy}`],
		...reportFields,
	]);
	return { handoff, report: `${sentMessage}\n${details}`.trim() };
}

/**
 * Proposes to forward a team handoff to another recipient. It keeps its id, its document and its events. Besides its
 * holder, its sender may do so until it is taken, to correct the address.
 */
async function proposeForward(
	context: ShelfContext,
	snapshot: Handoff,
	{ teamStore, root, to, note: rawNote }: SendDestination,
	session?: ChainMember,
): Promise<SendProposal> {
	const validate = (handoff: Handoff): void => {
		const isReaddressed =
			getHandoffStatus(handoff) === "waiting" && handoff.to !== to && isCurrentUser(context, getSender(handoff).email);
		if (!isReaddressed && !isCurrentUser(context, getHolderAddress(handoff))) throw createStatusConflict(handoff);
	};
	validate(snapshot);
	assertSameProject(context, snapshot, "Send");
	const redactor = createHandoffRedactor(context, snapshot, "remote", session);
	const patch = await teamStore.readPatch(snapshot);
	const [outgoingCode, recipientWarning] = await Promise.all([
		collectForwardedCode(context, root, snapshot, patch, redactor),
		describeUnknownRecipient(context, teamStore, to),
	]);
	const note = redactor.redactText(rawNote.trim()) || undefined;
	const summary = formatFields([
		["To", to],
		["Unknown address", recipientWarning],
		["Instead of", isCurrentUser(context, getHolderAddress(snapshot)) ? undefined : snapshot.to],
		["Remote", describeRemote(teamStore)],
		["Dossier", `${snapshot.title} (as it is, with its thread)`],
		["Note", note],
		...outgoingCode.summaryFields,
	]);

	const createForwardedHandoff = (handoff: Handoff, event: ShelfEvent): Handoff => {
		// Copy the previous note into its `sent` event, so that it remains in the thread.
		const lastSentEvent = findLastSentEvent(handoff);
		const events = handoff.events.map((storedEvent) =>
			storedEvent === lastSentEvent ? { ...storedEvent, text: storedEvent.text ?? handoff.note } : storedEvent,
		);
		return { ...handoff, ...outgoingCode.metadata, to, note, events: [...events, event] };
	};
	const execute = async (): Promise<ActionResult> => {
		const event = { ...createShelfEvent("sent", context), to, text: note };
		let handoff = snapshot;
		const append = (current: Handoff): Promise<boolean> => {
			handoff = createForwardedHandoff(current, event);
			return teamStore.revise(current, redactHandoff(handoff, redactor), outgoingCode.code);
		};
		await commitEvent({ get: (id) => teamStore.get(id), append }, snapshot, event, validate);
		return completeSend(context, { teamStore, root }, handoff, outgoingCode.reportFields, recipientWarning);
	};
	const question = `Pass handoff ${snapshot.id} on to ${to}?`;
	return { question, summary, writesToRemote: true, review: outgoingCode.review, execute };
}

/** Appends a `continued` event to `parent`, with the id and the recipient of the handoff that continues it. */
async function markContinued(
	context: ShelfContext,
	teamStore: GitStore,
	parent: Handoff,
	{ id, to }: Handoff,
): Promise<void> {
	const event = { ...createShelfEvent("continued", context), to, next: id };
	await publishLastEvent(
		context,
		await commitEvent(teamStore, parent, event, (current) => assertStatus(current, "claimed")),
	);
}

/**
 * Resolves to the handoff's parent on the team remote, if the current user has claimed it. A remote error is ignored,
 * because the push that follows reports it.
 */
async function findHeldParent(
	context: ShelfContext,
	teamStore: GitStore,
	{ parent }: Handoff,
): Promise<Handoff | undefined> {
	const parentHandoff = parent ? await teamStore.get(parent).catch(() => undefined) : undefined;
	return parentHandoff &&
		getHandoffStatus(parentHandoff) === "claimed" &&
		isCurrentUser(context, getHolderAddress(parentHandoff))
		? parentHandoff
		: undefined;
}

/** Throws a ConflictError unless the local handoff is waiting or is claimed by the current user. */
function assertSendable(context: ShelfContext, handoff: Handoff): void {
	const { status, statusEvent } = deriveStatus(handoff);
	const isSendable = status === "waiting" || (status === "claimed" && isCurrentUser(context, statusEvent.by.email));
	if (!isSendable) throw createStatusConflict(handoff);
}

/** Proposes to send a local handoff to the team remote, together with the code that it was saved with. */
export async function proposeFirstSend(
	context: ShelfContext,
	savedHandoff: Handoff,
	{ teamStore, root, to, note: rawNote }: SendDestination,
	session?: ChainMember,
): Promise<SendProposal> {
	const { localStore } = context;
	assertSendable(context, savedHandoff);
	assertSameProject(context, savedHandoff, "Send");
	const redactor = createHandoffRedactor(context, savedHandoff, "remote", session);
	// The code comes first, because the redactor learns from the private files in its commits.
	const [{ code, metadata, summaryFields, review, reportFields }, parent, recipientWarning] = await Promise.all([
		collectSavedCode(context, root, savedHandoff, redactor),
		findHeldParent(context, teamStore, savedHandoff),
		describeUnknownRecipient(context, teamStore, to),
	]);
	// The stored file is validated and redacted again, because the user may have edited it.
	const [storedText, record] = [
		await readHandoffDocument(localStore, savedHandoff),
		localStore.readRecord(savedHandoff.id),
	];
	const teammateText = record
		? filterDocumentForAudience(removeLaterDeletions(context.dataDirectory, storedText, record), record.roles, {
				receivesPermissions: false,
			})
		: storedText;
	const document = prepareDocument(teammateText, redactor);
	const project = toPortableProject(context.project);
	const events = removeSendAttempts(savedHandoff.events);
	const outgoingHandoff = redactHandoff(
		{ ...savedHandoff, ...metadata, project, events, to, note: rawNote.trim() },
		redactor,
	);
	const { title, note } = outgoingHandoff;
	const summary = formatFields([
		["To", to],
		["Unknown address", recipientWarning],
		["Remote", describeRemote(teamStore)],
		["Dossier", `${title} (${formatCount(document.trimEnd().split("\n").length, "line")})`],
		["Note", note],
		["Thread", describeThread(outgoingHandoff)],
		["Passes on", parent && `${parent.title} (${parent.id}), with its thread`],
		...summaryFields,
	]);

	const execute = async (): Promise<ActionResult> => {
		const event = { ...createShelfEvent("sent", context), to };
		// Record the `sent` event before the push, so that the local copy cannot be taken during the push.
		const markedHandoff = await commitEvent(localStore, savedHandoff, toAttemptEvent(event, teamStore), (current) => {
			assertSendable(context, current);
			if (current.events.length === savedHandoff.events.length) return;
			throw new ConflictError(`Handoff ${current.id} has changed since its preview. Nothing was sent. Send it again.`, {
				handoffId: current.id,
			});
		});
		const handoff = { ...outgoingHandoff, events: [...outgoingHandoff.events, event] };
		await teamStore.put(handoff, document, code?.patch, code?.bundle).catch(async (error) => {
			if (error instanceof UnconfirmedPushError) {
				await recordSendOutcome(context, markedHandoff, "unconfirmed");
				throw new UnconfirmedPushError(
					`${error.message}\nThe handoff returns to your local shelf as soon as the remote shows that it is not there.`,
					{ handoffId: error.handoffId, cause: error },
				);
			}
			localStore.removeLastEvent(markedHandoff);
			throw new Error(
				`${getErrorMessage(error)}\nHandoff ${savedHandoff.id} was not sent. It is still on your local shelf.`,
				{ cause: error },
			);
		});
		await recordSendOutcome(context, markedHandoff, "confirmed");
		const result = await completeSend(context, { teamStore, root }, handoff, reportFields, recipientWarning);
		if (!parent) return result;
		return markContinued(context, teamStore, parent, handoff).then(
			() => result,
			(error) => ({
				handoff,
				report: `${result.report}\nIts parent handoff could not be marked as continued: ${getErrorMessage(error)}`,
			}),
		);
	};
	const question = `Send handoff ${savedHandoff.id} to ${to}?`;
	return { question, summary, writesToRemote: true, document, review, execute };
}

/** Proposes to send a local handoff, or to forward a team handoff that the current user holds. */
export async function proposeSend(
	context: ShelfContext,
	id: string,
	recipient: string,
	note?: string,
	session?: ChainMember,
): Promise<SendProposal> {
	const destination = await resolveDestination(context, recipient, note);
	const { handoff } = await findHandoff(context, id);
	return (handoff.to ? proposeForward : proposeFirstSend)(context, handoff, destination, session);
}
