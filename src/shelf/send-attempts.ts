// Tracks the outcome of a first send in the local copy's events, so that its status is true after any interruption.
// An attempt is a `sent` event with `attempt`. Then follows `confirmed` or `unconfirmed`, unless the process is killed.

import { isOwnerRunning, OWNER_ID } from "../utils/process-owner.ts";
import type { ShelfContext } from "./context.ts";
import type { GitStore } from "./git-store.ts";
import {
	appendEvent,
	findUnconfirmedSend,
	getLastEvent,
	type Handoff,
	MAX_SEND_DURATION_MS,
	type RedactedEvent,
	type ShelfEvent,
} from "./handoff.ts";
import { createShelfEvent } from "./store.ts";
import { notifyWebhook } from "./webhook.lazy.ts";

/** Returns the local copy's version of the `sent` event, which names the remote and the pushing process. */
export function toAttemptEvent(sentEvent: RedactedEvent, { displayUrl }: GitStore): RedactedEvent {
	return { ...sentEvent, attempt: { remote: displayUrl, owner: OWNER_ID } };
}

/**
 * Appends an event of `type` to the local copy, and resolves to the updated copy. If the write fails, it resolves to
 * `handoff`, whose send stays unconfirmed until a later lookup.
 */
export async function recordSendOutcome(
	context: ShelfContext,
	handoff: Handoff,
	type: "confirmed" | "unconfirmed" | "released",
): Promise<Handoff> {
	const event = createShelfEvent(type, context);
	return (await context.localStore.append(handoff, event).catch(() => false)) ? appendEvent(handoff, event) : handoff;
}

/** Records that the unconfirmed send of `localHandoff` has arrived as `teamHandoff`, and posts it to the webhook. */
export async function confirmLateSend(
	context: ShelfContext,
	localHandoff: Handoff,
	teamHandoff: Handoff,
): Promise<void> {
	// Only one process can append the event, so the send is posted once.
	if ((await recordSendOutcome(context, localHandoff, "confirmed")) === localHandoff) return;
	const sentEvent = teamHandoff.events.find(({ type }) => type === "sent");
	if (sentEvent) await notifyWebhook(context, teamHandoff, sentEvent);
}

/** Returns whether the local `handoff` has an unconfirmed send to `teamStore` that no process is still pushing. */
export function hasAbandonedSend(handoff: Handoff, teamStore: GitStore): boolean {
	const sentEvent = findUnconfirmedSend(handoff);
	if (sentEvent?.attempt?.remote !== teamStore.displayUrl) return false;
	const hasExpired = Date.parse(sentEvent.at) < Date.now() - MAX_SEND_DURATION_MS;
	return getLastEvent(handoff) !== sentEvent || hasExpired || isOwnerRunning(sentEvent.attempt.owner) === false;
}

/** Returns `events` without each earlier attempt, up to its `released` event. They concern only this machine. */
export function removeSendAttempts(events: readonly ShelfEvent[]): ShelfEvent[] {
	return events.filter((_, index) => {
		const boundary = events.findLast(
			({ type, attempt }, otherIndex) =>
				(attempt && otherIndex <= index) || (type === "released" && otherIndex < index),
		);
		return !boundary?.attempt;
	});
}
