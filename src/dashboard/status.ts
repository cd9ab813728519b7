// A handoff's status and group from the current user's point of view. Rows, counters and filters all derive from these.

import { isCurrentUser, isHeldByUser, type ShelfContext } from "../shelf/context.ts";
import {
	deriveStatus,
	findSuccessorId,
	getHandoffStatus,
	getSender,
	type Handoff,
	type HandoffStatus,
	type ShelfEvent,
} from "../shelf/handoff.ts";

/**
 * The list's groups in display order: waiting for the user, sent by the user and waiting for someone else, claimed by
 * the user, all other open handoffs, and closed. The REST API accepts these values.
 */
export const HANDOFF_GROUPS = ["mine", "awaited", "taken", "others", "done"] as const;
export type HandoffGroup = (typeof HANDOFF_GROUPS)[number];

/** The word for each status in a badge, in a row and in the status filter. */
export const STATUS_LABELS: Readonly<Record<HandoffStatus, string>> = {
	waiting: "waiting",
	claimed: "taken",
	sent: "sent",
	declined: "declined",
	done: "closed",
};

/** Returns the status that the page shows. A handoff that waits for its recipient is `sent` for its sender. */
export function getDisplayStatus(context: ShelfContext, handoff: Handoff): HandoffStatus {
	const status = getHandoffStatus(handoff);
	const isOutgoing =
		status === "waiting" && !isHeldByUser(context, handoff) && isCurrentUser(context, getSender(handoff).email);
	return isOutgoing ? "sent" : status;
}

/** Returns whether the user saved `handoff` or passed it on, and is not the one who has just declined it. */
function isDelegatedByUser(context: ShelfContext, handoff: Handoff): boolean {
	const { status, statusEvent } = deriveStatus(handoff);
	if (status === "declined" && isCurrentUser(context, statusEvent.by.email)) return false;
	return handoff.events.some(
		({ type, by }) => ["saved", "sent", "continued"].includes(type) && isCurrentUser(context, by.email),
	);
}

const QUESTION_MARK_PATTERN = /[?？؟](?![\w=])/;

/**
 * Returns the teammate's reply that the user should answer, in an open handoff that the user holds or has delegated.
 * Only replies after the user's last event count. If that event is a reply, they are its answers, and count only with a
 * question mark. Otherwise every answer would require another one.
 */
export function findUnansweredReply(context: ShelfContext, handoff: Handoff): ShelfEvent | undefined {
	const { events } = handoff;
	const ownEventIndex = events.findLastIndex(({ by }) => isCurrentUser(context, by.email));
	const isAnswer = events[ownEventIndex]?.type === "replied";
	const reply = events
		.slice(ownEventIndex + 1)
		.findLast(({ type, text = "" }) => type === "replied" && (!isAnswer || QUESTION_MARK_PATTERN.test(text)));
	if (!reply || getHandoffStatus(handoff) === "done") return undefined;
	return isHeldByUser(context, handoff) || isDelegatedByUser(context, handoff) ? reply : undefined;
}

export function getHandoffGroup(context: ShelfContext, handoff: Handoff): HandoffGroup {
	const status = getHandoffStatus(handoff);
	if (status === "done") return "done";
	const isHeld = status !== "sent" && !findSuccessorId(handoff) && isHeldByUser(context, handoff);
	if ((isHeld && status !== "claimed") || findUnansweredReply(context, handoff)) return "mine";
	if (isHeld) return "taken";
	return isDelegatedByUser(context, handoff) ? "awaited" : "others";
}
