// The types and helpers that shelf actions share: confirmation prompts, proposals and event side effects.

import type { CodeReview } from "../changes/review.ts";
import type { ShelfContext } from "../context.ts";
import type { GitStore } from "../git-store.ts";
import { getLastEvent, type Handoff } from "../handoff.ts";
import { deleteSentFilesSnapshot } from "../news.ts";
import { notifyWebhook } from "../webhook.lazy.ts";

export interface ConfirmationPrompt {
	readonly question: string;
	/** The details that are shown to the user before confirmation. */
	readonly summary: string;
}

export interface ActionResult {
	readonly handoff: Handoff;
	/** The message that describes the result to the user. */
	readonly report: string;
}

/** A validated action that has not been executed yet. Each interface confirms it in its own way. */
export interface Proposal extends ConfirmationPrompt {
	/** False if the action changes only the local store. */
	readonly writesToRemote: boolean;
	/** Set for a send: every file and line of code that it transmits, and what it withholds. */
	readonly review?: CodeReview;
	/** Performs the action, exactly as `summary` describes it. */
	execute(): Promise<ActionResult>;
}

/** Formats the remote's URL for a confirmation prompt, with a warning about who can read it. */
export function describeRemote({ displayUrl, displayMirrorUrls }: GitStore): string {
	return `${[displayUrl, ...displayMirrorUrls].join(" and ")} (visible to everyone with read access)`;
}

/**
 * Runs the side effects of the handoff's last event: posts the webhook and deletes obsolete snapshots. Call it
 * after storing any event that the current user causes. Never rejects, because the action has already succeeded.
 */
export async function publishLastEvent(context: ShelfContext, handoff: Handoff): Promise<void> {
	await notifyWebhook(context, handoff, getLastEvent(handoff));
	try {
		// A user who has claimed or closed the handoff needs no warning about editing its files.
		if (["claimed", "done"].includes(getLastEvent(handoff).type))
			deleteSentFilesSnapshot(context.dataDirectory, handoff.id);
		if (getLastEvent(handoff).type === "done") context.localStore.deleteWorkingFiles(handoff.id);
	} catch {
		// Ignored: the sent-files snapshot expires after RECENT_HANDOFF_AGE_MS, and `rm` deletes the other files.
	}
}
