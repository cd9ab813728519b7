// The placeholders for the local shelf's damaged metadata and event files, which keep a handoff's document available.

import {
	deriveStatus,
	getHandoffStatus,
	getLastEvent,
	type Handoff,
	SHELF_FORMAT_VERSION,
	type ShelfEvent,
} from "./handoff.ts";
import type { Project } from "./identity.ts";

const PLACEHOLDER_ACTOR = { by: { name: "an unknown user", email: "" }, via: "damaged-file" };
const isPlaceholder = ({ via }: ShelfEvent): boolean => via === PLACEHOLDER_ACTOR.via;

/**
 * Creates the placeholder for the damaged event that follows the last one of `handoff`. That event may have claimed or
 * closed an available handoff, so the placeholder is a claim. Any other status is left unchanged.
 */
export function createPlaceholderEvent(handoff: Handoff): ShelfEvent {
	const type = getHandoffStatus(handoff) === "waiting" ? "claimed" : "unknown";
	return { type, ...PLACEHOLDER_ACTOR, at: getLastEvent(handoff).at };
}

/** Creates the placeholder for a damaged metadata file. */
export function createPlaceholderHandoff(id: string, project: Project, savedAt: Date): Handoff {
	return {
		version: SHELF_FORMAT_VERSION,
		id,
		title: "Untitled",
		project,
		author: PLACEHOLDER_ACTOR.by,
		sessions: [],
		files: [],
		events: [{ type: "saved", ...PLACEHOLDER_ACTOR, at: savedAt.toISOString() }],
	};
}

/**
 * Returns whether a placeholder set the status of a local handoff. Such a handoff may have been sent. It is not listed
 * as waiting, but the user can take it by its id.
 */
export function hasUnknownStatus(handoff: Handoff): boolean {
	if (handoff.to || !handoff.events.some(isPlaceholder)) return false;
	const { status, statusEvent } = deriveStatus(handoff);
	return status === "claimed" && isPlaceholder(statusEvent);
}
