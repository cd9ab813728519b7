// The thread actions: replying to, declining and closing a handoff.

import { hash } from "node:crypto";
import type { ChainMember } from "../../redaction/deletion-store.ts";
import { Redactor } from "../../redaction/redactor.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { stripControlCharacters } from "../../utils/text.ts";
import { assertUserIsHolder, isCurrentUser, type ShelfContext } from "../context.ts";
import { assertNoteLength } from "../document.ts";
import { BadRequestError, ConflictError } from "../errors.ts";
import { describeEvent, formatFields, type LabelledField } from "../format.ts";
import {
	deriveStatus,
	findSuccessorId,
	getHandoffStatus,
	getLastEvent,
	getSender,
	type Handoff,
	type RedactedEvent,
	type ShelfEvent,
} from "../handoff.ts";
import { findHandoff } from "../query.ts";
import { createHandoffRedactor } from "../redaction.ts";
import { MAX_EVENTS, MAX_METADATA_BYTES } from "../schema.ts";
import { assertStatus, commitEvent, createShelfEvent, type ShelfStore } from "../store.ts";
import { notifyWebhook } from "../webhook.lazy.ts";
import { type ActionResult, describeRemote, type Proposal, publishLastEvent } from "./proposal.ts";

/** The limits for replies. They are below the metadata limits, so that a full thread never prevents a claim. */
const THREAD_LIMITS = { maxEvents: MAX_EVENTS - 100, maxBytes: (MAX_METADATA_BYTES * 3) / 4 };

export type ThreadAction = "reply" | "decline" | "done";

interface ThreadActionDefinition {
	readonly eventType: ShelfEvent["type"];
	/** Throws if the current user may not perform the action on `handoff` in its current state. */
	validate(context: ShelfContext, handoff: Handoff): void;
	formatQuestion(handoff: Handoff): string;
	formatReport(handoff: Handoff): string;
}

const THREAD_ACTIONS: Readonly<Record<ThreadAction, ThreadActionDefinition>> = {
	reply: {
		eventType: "replied",
		validate(_, handoff) {
			assertStatus(handoff, "waiting", "claimed", "declined");
			const metadataBytes = Buffer.byteLength(JSON.stringify(handoff, undefined, "\t"));
			if (handoff.events.length < THREAD_LIMITS.maxEvents && metadataBytes < THREAD_LIMITS.maxBytes) return;
			throw new ConflictError(
				`The thread of handoff ${handoff.id} is full. It can still be taken, declined and closed.`,
				{ handoffId: handoff.id },
			);
		},
		formatQuestion: ({ id }) => `Post this reply in the thread of handoff ${id}?`,
		formatReport: ({ id }) => `Replied in the thread of handoff ${id}.`,
	},
	decline: {
		eventType: "declined",
		validate(context, handoff) {
			assertStatus(handoff, "waiting", "claimed");
			if (!handoff.to)
				throw new BadRequestError(`Handoff ${handoff.id} was never sent, so it has no sender to return it to.`);
			assertUserIsHolder(context, handoff, "decline it");
		},
		formatQuestion: (handoff) => `Give handoff ${handoff.id} back to ${getSender(handoff).name}?`,
		formatReport: (handoff) => `Declined handoff ${handoff.id}. It was returned to ${getSender(handoff).name}.`,
	},
	done: {
		eventType: "done",
		validate(context, handoff) {
			assertStatus(handoff, "waiting", "claimed", "declined");
			const isAuthorOrSender = [handoff.author, getSender(handoff)].some(({ email }) => isCurrentUser(context, email));
			if (handoff.to && !isAuthorOrSender) assertUserIsHolder(context, handoff, "close it, or its sender");
		},
		formatQuestion: ({ id }) => `Close handoff ${id} as done? It cannot be opened again.`,
		formatReport: ({ id }) => `Handoff ${id} is done.`,
	},
};

/** Returns the thread actions that the current user may perform on `handoff` in its current state. */
export function getAllowedThreadActions(context: ShelfContext, handoff: Handoff): ThreadAction[] {
	return (Object.keys(THREAD_ACTIONS) as ThreadAction[]).filter((action) => {
		try {
			THREAD_ACTIONS[action].validate(context, handoff);
			return true;
		} catch {
			return false;
		}
	});
}

/** Resolves to the handoff that `handoff` is the successor of, if there is one. */
async function findPredecessor(store: ShelfStore, handoff: Handoff): Promise<Handoff | undefined> {
	const parent = handoff.parent ? await store.get(handoff.parent) : undefined;
	return parent && findSuccessorId(parent) === handoff.id ? parent : undefined;
}

/** Describes whom and what a decline or a close affects besides the user and `handoff`. */
async function describeSideEffects(
	context: ShelfContext,
	store: ShelfStore,
	handoff: Handoff,
	action: ThreadAction,
): Promise<LabelledField[]> {
	if (action === "reply") return [];
	const { status, statusEvent } = deriveStatus(handoff);
	const isClaimedByOther = status === "claimed" && !isCurrentUser(context, statusEvent.by.email);
	const successorId = findSuccessorId(handoff);
	// An unreadable predecessor must not prevent the close, whose report then names the error.
	const predecessor = action === "done" ? await findPredecessor(store, handoff).catch(() => undefined) : undefined;
	return [
		["Status", isClaimedByOther ? describeEvent(statusEvent) : undefined],
		["Continued in", successorId && `handoff ${successorId}, which stays as it is`],
		["Also closes", predecessor && `handoff ${predecessor.id}, which this one continues`],
	];
}

/** Closes the handoff that `handoff` is the successor of, and then its predecessors recursively. */
async function closePredecessor(context: ShelfContext, store: ShelfStore, handoff: Handoff): Promise<void> {
	const parent = await findPredecessor(store, handoff);
	if (!parent) return;
	const text = new Redactor().redactText(`Finished in handoff ${handoff.id}.`);
	const event = { ...createShelfEvent("done", context), text };
	const closedParent = await commitEvent(store, parent, event, (current) => assertStatus(current, "claimed"));
	await publishLastEvent(context, closedParent);
	await closePredecessor(context, store, closedParent);
}

/**
 * Appends the reply `event`, unless an earlier, unconfirmed push of the same text has arrived. In that case it resolves
 * to the handoff without `event`. The other events need no such check, because a repeat conflicts with the status.
 */
async function pushReplyOnce(
	context: ShelfContext,
	store: ShelfStore,
	snapshot: Handoff,
	event: RedactedEvent,
	validate: (handoff: Handoff) => void,
): Promise<Handoff> {
	const digest = hash("sha256", event.text ?? "").slice(0, 16);
	const firstIndex = context.localStore.beginReply(snapshot, digest);
	const findReply = ({ events }: Handoff): ShelfEvent | undefined =>
		events
			.slice(firstIndex)
			.find(
				({ type, text, by }) =>
					type === "replied" && text === stripControlCharacters(event.text ?? "") && by.email === event.by.email,
			);
	const handoff = await commitEvent(store, snapshot, event, validate, (current) => Boolean(findReply(current)));
	context.localStore.confirmReply(snapshot, digest);
	const earlierReply = getLastEvent(handoff) !== event && findReply(handoff);
	if (earlierReply) await notifyWebhook(context, handoff, earlierReply);
	return handoff;
}

/** Closes the local handoff `id` of a side task that has returned. Does nothing unless it is claimed. */
export async function closeReturnedSideTask(context: ShelfContext, id: string): Promise<void> {
	const handoff = await context.localStore.get(id);
	if (!handoff || getHandoffStatus(handoff) !== "claimed") return;
	await (await proposeThreadAction(context, "done", id, "Returned its report with /sh --return.")).execute();
}

/**
 * Validates a thread action and returns its proposal. `text` is the reply, or the note of a decline or close. `session`
 * is the one in which it was written, if any.
 */
export async function proposeThreadAction(
	context: ShelfContext,
	action: ThreadAction,
	id: string,
	text = "",
	session?: ChainMember,
): Promise<Proposal & { readonly snapshot: Handoff }> {
	const definition = THREAD_ACTIONS[action];
	assertNoteLength(text, action === "reply" ? "reply" : "note");
	if (action === "reply" && !stripControlCharacters(text).trim())
		throw new BadRequestError("The reply is empty, so nothing was sent.");
	const { store, handoff: snapshot } = await findHandoff(context, id);
	definition.validate(context, snapshot);
	const redactedText = stripControlCharacters(text).trim()
		? createHandoffRedactor(context, snapshot, snapshot.to ? "remote" : "local", session).redactText(text.trim())
		: undefined;
	const teamStore = snapshot.to ? await context.getTeamStore() : undefined;
	const summary = formatFields([
		["Handoff", snapshot.title],
		...(await describeSideEffects(context, store, snapshot, action)),
		["Remote", teamStore && describeRemote(teamStore)],
		[action === "reply" ? "Reply" : "Note", redactedText],
	]);
	const execute = async (): Promise<ActionResult> => {
		const event = { ...createShelfEvent(definition.eventType, context), text: redactedText };
		const validate = (current: Handoff) => definition.validate(context, current);
		const handoff =
			action === "reply" && teamStore
				? await pushReplyOnce(context, store, snapshot, event, validate)
				: await commitEvent(store, snapshot, event, validate);
		if (getLastEvent(handoff) !== event)
			return { handoff, report: `The thread of handoff ${handoff.id} already has this reply, from your last attempt.` };
		await publishLastEvent(context, handoff);
		const report = definition.formatReport(handoff);
		if (action !== "done") return { handoff, report };
		return closePredecessor(context, store, handoff).then(
			() => ({ handoff, report }),
			(error) => ({ handoff, report: `${report} Its parent handoff could not be closed: ${getErrorMessage(error)}` }),
		);
	};
	return {
		question: definition.formatQuestion(snapshot),
		summary,
		writesToRemote: teamStore !== undefined,
		snapshot,
		execute,
	};
}
