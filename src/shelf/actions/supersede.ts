// Closes the earlier saves of a session that a new save makes obsolete.

import { Redactor } from "../../redaction/redactor.ts";
import type { StoredRecord } from "../../transcript/record-format.ts";
import type { ShelfContext } from "../context.ts";
import { findSavedGoal } from "../document.ts";
import { getSavedEvent, type Handoff } from "../handoff.ts";
import { createShelfEvent, readHandoffDocument } from "../store.ts";

/** Returns false if `earlier` was saved on another branch of the session, or has text that was added in a review. */
function isContinuationOf(record: StoredRecord, earlier: StoredRecord): boolean {
	const lastMessage = earlier.words.findLast(({ kind }) => kind !== "goal");
	return !lastMessage || record.words.some(({ id }) => id === lastMessage.id);
}

/** Returns whether two saves of one session are the same work. Saves with different goals are separate side tasks. */
async function isSameWork({ localStore }: ShelfContext, handoff: Handoff, earlier: Handoff): Promise<boolean> {
	const [record, earlierRecord] = [localStore.readRecord(handoff.id), localStore.readRecord(earlier.id)];
	if (!record || !earlierRecord || !isContinuationOf(record, earlierRecord)) return false;
	return (
		findSavedGoal(await readHandoffDocument(localStore, handoff), record) ===
		findSavedGoal(await readHandoffDocument(localStore, earlier), earlierRecord)
	);
}

/**
 * Closes the earlier saves of the same session and goal that have had no event since they were saved. They are not
 * deleted, so they remain readable. Pass "sameTitle" if the user chose the title of `handoff`. Resolves to a sentence
 * that names the closed handoffs, or to "" if there are none.
 */
export async function supersedeEarlierSaves(
	context: ShelfContext,
	handoff: Handoff,
	titleFilter: "sameTitle" | "anyTitle" = "anyTitle",
): Promise<string> {
	const candidates = (await context.localStore.listUntouchedSaves(handoff)).filter(
		(earlier) =>
			getSavedEvent(earlier).at < getSavedEvent(handoff).at &&
			(titleFilter === "anyTitle" || earlier.title === handoff.title),
	);
	const text = new Redactor().redactText(`Replaced by handoff ${handoff.id}.`);
	const closedIds: string[] = [];
	for (const earlier of candidates) {
		// A damaged earlier save stays as it is, and must not fail the new one.
		if (!(await isSameWork(context, handoff, earlier).catch(() => false))) continue;
		// `append` fails if the handoff has just been taken or sent.
		if (!(await context.localStore.append(earlier, { ...createShelfEvent("done", context), text }))) continue;
		context.localStore.deleteWorkingFiles(earlier.id);
		closedIds.push(earlier.id);
	}
	if (closedIds.length === 0) return "";
	return `The new handoff replaces ${closedIds.join(", ")}, saved earlier from the same session.`;
}
