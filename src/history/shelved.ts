// Opens the history of a shelved handoff, for the command line and MCP.

import type { ShelfContext } from "../shelf/context.ts";
import { findHandoffForDisplay, resolveHandoffId } from "../shelf/query.ts";
import { type CurrentSession, createSessionFromRecord } from "./catalog.ts";
import type { HistoryHints } from "./format.ts";

/** Returns the hints for `pi-handoff search` and `pi-handoff read`, which keep no state between runs. */
export const createCommandLineHints = (handoffId: string): HistoryHints => ({
	formatReadInstruction: (entry, page) =>
		`run \`pi-handoff read ${handoffId} ${entry}${page ? ` --page ${page}` : ""}\``,
	remembersMatches: false,
	imageInstruction: "With --pictures FOLDER, each is written to a file.",
});

/**
 * Resolves `typedId` to a shelved handoff, and returns a session whose history is the sessions that led to it. Throws
 * with the reason if the handoff has no sessions on this machine.
 */
export async function loadShelvedSession(
	shelfContext: ShelfContext,
	typedId: string,
): Promise<{ id: string; session: CurrentSession }> {
	const id = await resolveHandoffId(shelfContext, typedId);
	const record = shelfContext.localStore.readRecord(id);
	if (record?.chain.length) return { id, session: createSessionFromRecord(record) };
	const { handoff } = await findHandoffForDisplay(shelfContext, id);
	const reason =
		handoff.to && handoff.author.email !== shelfContext.by.email
			? "it came from a teammate, and sessions never leave the machine that they ran on"
			: record
				? "its session was not saved to a file"
				: "it was saved as a document, without a session";
	const parentChainLength = handoff.parent && shelfContext.localStore.readRecord(handoff.parent)?.chain.length;
	const advice = parentChainLength ? ` It continues handoff ${handoff.parent}, which has one.` : "";
	throw new Error(`Handoff ${handoff.id} has no history: ${reason}.${advice}`);
}
