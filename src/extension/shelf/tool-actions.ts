// The shelf actions of the handoff tool. /sh-reply shares `runHandoffOperation`.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { proposeSend } from "../../shelf/actions/send.ts";
import { proposeThreadAction, type ThreadAction } from "../../shelf/actions/thread.ts";
import type { ShelfContext } from "../../shelf/context.ts";
import { formatHandoffListForModel, formatUntrustedHandoff, NO_WAITING_HANDOFFS_MESSAGE } from "../../shelf/format.ts";
import { formatNewsForModel } from "../../shelf/news.ts";
import { findHandoffForDisplay, listWaitingHandoffs } from "../../shelf/query.ts";
import { readHandoffDocument } from "../../shelf/store.ts";
import type { Session } from "../session.ts";
import { getCurrentTranscript } from "../transcript.ts";
import { confirmSend, type DialogRunner, findLastTakenId, runWithShelfContext } from "./dialogs.ts";
import { watchSentFiles } from "./path-claims.ts";
import { takeIntoSession } from "./take.ts";

/** A reply to, or a decline, completion or send of, an existing handoff. */
export type HandoffOperation = { readonly text?: string } & (
	| { readonly action: ThreadAction }
	| { readonly action: "send"; readonly to: string }
);

/**
 * Runs `operation` on the handoff `id`, and resolves to the text that reports the result. `isConfirmed` skips the
 * confirmation dialog, for an operation that the user typed in full.
 */
export async function runHandoffOperation(
	session: Session,
	{ ctx, shelfContext, runDialog }: { ctx: ExtensionContext; shelfContext: ShelfContext; runDialog: DialogRunner },
	id: string,
	operation: HandoffOperation,
	isConfirmed: boolean,
): Promise<string> {
	const transcript = getCurrentTranscript(ctx);
	const proposal =
		operation.action === "send"
			? await proposeSend(shelfContext, id, operation.to, operation.text, transcript)
			: await proposeThreadAction(shelfContext, operation.action, id, operation.text, transcript);
	// A send is always confirmed, because it transmits more than the text that was typed.
	const needsConfirmation = !isConfirmed || operation.action === "send";
	if (
		needsConfirmation &&
		(await runDialog(() => confirmSend(ctx, proposal, { signal: shelfContext.signal }))) !== "yes"
	) {
		return "Nothing was sent, because it was not confirmed.";
	}
	const { report } = await proposal.execute();
	if (operation.action === "send" && shelfContext.root) watchSentFiles(session, shelfContext.root);
	return report;
}

const MAX_LISTED_HANDOFFS = 20;

interface ShelfToolInput {
	readonly action: "list" | "show" | "take" | "send" | ThreadAction;
	readonly id?: string;
	readonly to?: string;
	readonly note?: string;
}

/** Takes the handoff `id`. If `id` is undefined, the user selects one. */
async function runTakeAction(session: Session, ctx: ExtensionContext, id: string | undefined): Promise<string> {
	if (!ctx.hasUI) throw new Error("Taking a handoff needs the user's confirmation, and Pi cannot ask in this mode.");
	const result = await takeIntoSession(session, ctx, { id, requestedBy: "model" });
	if (result.outcome === "taken") return result.message;
	return result.outcome === "none" ? NO_WAITING_HANDOFFS_MESSAGE : "The user declined. Nothing was taken.";
}

/** Runs a shelf action and resolves to the tool result. The message of a thrown error is shown to the model. */
export function runShelfToolAction(session: Session, ctx: ExtensionContext, input: ShelfToolInput): Promise<string> {
	const { action, to = "", note: text } = input;
	if (action === "take") return runTakeAction(session, ctx, input.id);
	return runWithShelfContext(session, ctx, async (shelfContext, runDialog) => {
		if (action === "list") {
			const { handoffs, problems, allHandoffs } = await listWaitingHandoffs(shelfContext);
			return formatHandoffListForModel(
				handoffs,
				[...formatNewsForModel(shelfContext, allHandoffs), ...problems],
				MAX_LISTED_HANDOFFS,
			);
		}
		const id = input.id?.trim() || findLastTakenId(ctx);
		if (!id) throw new Error(`The action "${action}" needs "id".`);
		if (action === "show") {
			const { store, handoff, problem = "" } = await findHandoffForDisplay(shelfContext, id);
			return `${formatUntrustedHandoff(handoff, await readHandoffDocument(store, handoff))}\n${problem}`.trim();
		}
		if (action === "reply" && !text) throw new Error('The action "reply" needs its text in "note".');
		return runHandoffOperation(
			session,
			{ ctx, shelfContext, runDialog },
			id,
			action === "send" ? { action, to, text } : { action, text },
			false,
		);
	});
}
