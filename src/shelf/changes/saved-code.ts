// Captures the code of a new handoff. A failure of git must not lose the document, so it is returned and not thrown.

import { rmSync } from "node:fs";
import type { Workspace } from "../../git/repository.ts";
import type { CheckoutListing } from "../../git/status.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { formatPreview } from "../../utils/text.ts";
import type { ShelfContext } from "../context.ts";
import { captureSnapshot } from "./snapshot.ts";
import { readWorkingTreeState, toWorkingTreeState, type WorkingTreeState } from "./working-tree.ts";

/** The result of `captureCode`. */
export interface SavedCode {
	/** Undefined if `git status` failed. */
	readonly state: WorkingTreeState | undefined;
	/** Set if there is no snapshot because git failed. It is not redacted. */
	readonly warning?: string;
}

/** Resolves to an empty state outside a repository, and rejects if git fails. */
async function readCheckoutState(
	{ root, cwd }: ShelfContext,
	workspace: Workspace | undefined,
	listingPromise: Promise<CheckoutListing> | undefined,
): Promise<WorkingTreeState> {
	const isSameCheckout = workspace && (workspace.cwd === cwd || workspace.repository?.root === root);
	const { repository, gitError } = isSameCheckout ? workspace : {};
	if (gitError) throw new Error(gitError);
	const status = repository?.status ?? (root && (await listingPromise)?.status);
	return status ? toWorkingTreeState(status) : readWorkingTreeState(root);
}

/**
 * Stores the snapshot of handoff `id`, in place of any earlier one. Runs `git status` only if neither `workspace` nor
 * `listingPromise` has its result for the context's checkout.
 */
export async function captureCode(
	context: ShelfContext,
	id: string,
	workspace: Workspace | undefined,
	listingPromise?: Promise<CheckoutListing>,
): Promise<SavedCode> {
	const { root, localStore } = context;
	const directory = localStore.getSnapshotDirectory(id);
	localStore.deleteAbandonedSnapshots();
	const statePromise = readCheckoutState(context, workspace, listingPromise);
	try {
		rmSync(directory, { recursive: true, force: true });
		if (root) await captureSnapshot(root, statePromise, directory);
		return { state: await statePromise };
	} catch (error) {
		const state = await statePromise.catch(() => undefined);
		if (!root) return { state };
		const warning = `Handoff ${id} was saved without its code: ${formatPreview(getErrorMessage(error), 300)}\nA send would use whatever the checkout holds by then. To keep the code as it is now, remove the cause and save again.`;
		return { state, warning };
	}
}
