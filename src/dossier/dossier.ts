// A dossier as structured data, and the part of it that each audience may have.

import type { CheckedPermissions, CheckedRules } from "../record/rules.ts";
import type { TemplateData } from "../templates/variables.ts";

/** The task for the new session. */
export interface Goal {
	readonly text: string;
	/** The author. Only a goal by the user is recorded as a user message and starts the new session working. */
	readonly by: "user" | "model";
}

/**
 * The age of a dossier's notes. `stale`: the agent kept working after they were written. `continued`: the turns since
 * then stay in the context, after the dossier. `earlier`: they were written before this handoff and appear under
 * "Earlier notes".
 */
export type NotesFreshness = "current" | "stale" | "continued" | "earlier" | "none";

/** The content of a dossier, by role. All of its text is redacted. */
export interface Dossier {
	readonly goal: Goal | undefined;
	/** A sentence that says where the earlier session ran, if the work comes from another one than the reader's. */
	readonly origin: string | undefined;
	/** The sentence that tells the reader how to search the earlier sessions. */
	readonly lookupHint: string;
	/** Sentences about what the dossier lacks. */
	readonly notices: readonly string[];
	readonly rules: CheckedRules;
	readonly permissions: CheckedPermissions;
	/** The plain notes, by `normalizeHeading` of their titles. */
	readonly notes: ReadonlyMap<string, string>;
	readonly freshness: NotesFreshness;
	/** The user's messages and the rest of the record, before they are fitted to a budget. */
	readonly record: TemplateData;
}

/** The reader of a dossier. */
export interface Audience {
	/** True only for the user's own Pi, and only if the work was done there. No permission crosses to another reader. */
	readonly receivesPermissions: boolean;
	/** Replaces the sentence about Pi's `handoff` tool. */
	readonly lookupHint?: string;
}

export const PI_AUDIENCE: Audience = { receivesPermissions: true };
export const PI_LOOKUP_HINT = "The `handoff` tool can `search` all that went before and `read` any id given here.";

/** Removes from `dossier` what `audience` may not have. */
export function filterForAudience(dossier: Dossier, { receivesPermissions, lookupHint }: Audience): Dossier {
	return {
		...dossier,
		lookupHint: lookupHint ?? dossier.lookupHint,
		permissions: receivesPermissions ? dossier.permissions : { allowed: [], unverified: [] },
	};
}
