// Deletes a handoff and all of its files from the local store.

import type { ShelfContext } from "../context.ts";
import { ConflictError } from "../errors.ts";
import { describeEvent } from "../format.ts";
import { deriveStatus, getHandoffStatus, type Handoff } from "../handoff.ts";
import { deleteSentFilesSnapshot } from "../news.ts";
import { findHandoff } from "../query.ts";
import { commitEvent, createShelfEvent } from "../store.ts";
import type { ActionResult } from "./proposal.ts";

/** Returns why `handoff` must not be deleted and what to do instead, or undefined if it may be deleted. */
function findDeletionObstacle(handoff: Handoff): string | undefined {
	const { id, to } = handoff;
	const { status, statusEvent } = deriveStatus(handoff);
	if (status === "done") return undefined;
	if (to) return `it is open on the team remote. To close it: pi-handoff done ${id}`;
	if (status === "sent")
		return `it was ${describeEvent(statusEvent)}. If it never reached the team remote: pi-handoff release ${id}`;
	if (status === "claimed")
		return `it was ${describeEvent(statusEvent)}, and that session may still need it. To close it first: pi-handoff done ${id}`;
	return undefined;
}

function assertDeletable(handoff: Handoff): void {
	const obstacle = findDeletionObstacle(handoff);
	if (obstacle)
		throw new ConflictError(`Handoff ${handoff.id} was not deleted: ${obstacle}`, { handoffId: handoff.id });
}

/**
 * Deletes a local handoff that is waiting or done, or the local copy of a team handoff that is done. Never changes the
 * team remote. Rejects with a ConflictError for any other handoff, and if a concurrent take or send comes first.
 */
export async function deleteHandoff(context: ShelfContext, idOrPrefix: string): Promise<ActionResult> {
	const { localStore, dataDirectory } = context;
	localStore.purgeDeleted();
	const { handoff: snapshot } = await findHandoff(context, idOrPrefix);
	const { id, title, to } = snapshot;
	assertDeletable(snapshot);
	// The `done` event competes with a claim or a send for the same sequence number, so only one of them succeeds.
	const handoff =
		getHandoffStatus(snapshot) === "done"
			? snapshot
			: await commitEvent(localStore, snapshot, createShelfEvent("done", context), assertDeletable);
	deleteSentFilesSnapshot(dataDirectory, id);
	localStore.delete(id);
	const report = to
		? `Deleted this machine's files of handoff ${id}. To delete it for the team too: git push REMOTE :refs/handoffs/${id}`
		: `Deleted handoff ${id}: ${title}`;
	return { handoff, report };
}
