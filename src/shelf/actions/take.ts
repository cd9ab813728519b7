// Takes a handoff (confirm, claim, receive the code, deliver the document), and releases a claimed one.

import { readCheckoutPaths } from "../../git/checkout.ts";
import type { StoredRecord } from "../../transcript/record-format.ts";
import { getErrorMessage } from "../../utils/errors.ts";
import { formatPreview } from "../../utils/text.ts";
import { createCodePrompt, describeUnacceptedCode, prepareCode, type ReceiveCodeResult } from "../changes/apply.ts";
import { CheckoutTransaction, recoverCheckout } from "../changes/transaction.ts";
import { createShelfContext, type ShelfContext } from "../context.ts";
import { BadRequestError, ConflictError, NotFoundError, UnconfirmedPushError } from "../errors.ts";
import {
	describeEvent,
	describeThread,
	formatFields,
	type LabelledField,
	wrapUntrustedText,
	wrapWithHandoffFields,
} from "../format.ts";
import {
	deriveStatus,
	getHandoffStatus,
	getLastEvent,
	type Handoff,
	type HandoffStatus,
	type ShelfEvent,
} from "../handoff.ts";
import { formatPerson } from "../identity.ts";
import { markEventsSeen } from "../news.ts";
import { assertSameProject, findHandoff, resolveHandoffId } from "../query.ts";
import { prepareDocumentForReader } from "../redaction.ts";
import { claimHandoff, createShelfEvent, releaseClaim } from "../store.ts";
import { type ActionResult, type ConfirmationPrompt, publishLastEvent } from "./proposal.ts";
import { planTake, type TakePlan } from "./take-plan.ts";

/**
 * Releases a claimed handoff, regardless of who claimed it, or a sent one that is not on the remote. First rolls back
 * what a killed take left in this checkout, which needs no remote.
 */
export async function releaseHandoff(context: ShelfContext, idOrPrefix: string): Promise<ActionResult> {
	const [id, checkout] = await Promise.all([
		resolveHandoffId(context, idOrPrefix),
		context.root ? readCheckoutPaths(context.root) : undefined,
	]);
	const recoveryNotice = checkout ? await recoverCheckout(checkout, id) : "";
	const { store, handoff: snapshot } = await findHandoff(context, id);
	const { status, statusEvent } = deriveStatus(snapshot);
	// Only the project's own remote can confirm that the push of a sent handoff failed.
	if (status === "sent") {
		assertSameProject(context, snapshot, "Release");
		if (!(await context.getTeamStore()))
			throw new BadRequestError(
				`Handoff ${snapshot.id} was sent, and this project has no teamRemote in which to look for it. Set it with /sh-config project.teamRemote URL.`,
			);
	}
	const handoff = await releaseClaim(store, snapshot, context);
	// Publish only this call's own event: another process may have released the handoff first.
	if (handoff !== snapshot && getLastEvent(handoff).by === context.by) await publishLastEvent(context, handoff);
	const previousState = handoff === snapshot ? "not claimed" : describeEvent(statusEvent);
	return {
		handoff,
		report: `Handoff ${id} is ${getHandoffStatus(handoff)}. It was ${previousState}.\n${recoveryNotice}`.trim(),
	};
}

/** The callbacks and options with which an interface takes a handoff. */
export interface TakeOptions {
	/** Asks the user to confirm. Called once for a team handoff, and a second time for its code. */
	confirm(prompt: ConfirmationPrompt): Promise<boolean>;
	/** Calls `confirm` for a local handoff too, for example when a model requests it. */
	readonly alwaysConfirm?: boolean;
	/** Leaves the repository unchanged and skips the prompt for the code. */
	readonly skipCode?: boolean;
	/** The interface that the document's reader uses. Default: the context's `via`. */
	readonly readerInterface?: string;
	/**
	 * Delivers the document after the claim. If it throws, the code is rolled back and the claim is released. Git's index
	 * is locked meanwhile, so a long delivery must first call `commitCode`, after which the code stays.
	 */
	deliver(delivery: HandoffDelivery, commitCode: () => void): void | Promise<void>;
}

export interface HandoffDelivery extends ReceiveCodeResult {
	readonly handoff: Handoff;
	/** The document and its thread. For a team handoff, it equals `untrustedDocument`. */
	readonly document: string;
	/** The document, its thread and the warnings, wrapped as untrusted text. */
	readonly untrustedDocument: string;
	/** Set only for a handoff that was saved from one of the user's own sessions. */
	readonly record?: StoredRecord;
	/** The path of the sender's patch in the local store. */
	readonly patchFile?: string;
}

function formatThreads(handoff: Handoff, predecessors: readonly Handoff[]): string {
	return formatFields([
		...predecessors.flatMap((predecessor): LabelledField[] => [
			[`It continues handoff ${predecessor.id}`, `${predecessor.title}, from ${formatPerson(predecessor.author)}`],
			["Its note", predecessor.note],
			["Its thread", describeThread(predecessor)],
		]),
		["Thread", describeThread(handoff)],
	]);
}

const DRIFT_INSTRUCTION =
	"Before you follow its plan, look at these changes. If the plan may no longer hold, ask the user.";

function createDelivery(
	{ document, warnings, predecessors, code, record, drift }: TakePlan,
	handoff: Handoff,
	codeResult: ReceiveCodeResult,
): HandoffDelivery {
	const thread = formatThreads(handoff, predecessors);
	const driftNotice = drift && `${drift}\n${DRIFT_INSTRUCTION}`;
	// The warnings contain file names chosen by the sender, so they are wrapped as untrusted too.
	const untrustedDocument = wrapWithHandoffFields(
		handoff,
		[warnings, driftNotice, codeResult.outcome, document, thread].filter(Boolean).join("\n\n"),
	);
	// The thread of a local handoff is untrusted too, because a model may have written replies.
	const appendices = [driftNotice, thread && wrapUntrustedText("This is the handoff's thread.", thread)];
	const localDocument = document + appendices.map((text) => text && `\n${text}\n`).join("");
	return {
		...codeResult,
		// Only a team handoff has code, and only a local one has drift.
		outcome: codeResult.outcome || drift,
		record,
		handoff,
		untrustedDocument,
		document: handoff.to ? untrustedDocument : localDocument,
		patchFile: code?.patch?.path,
	};
}

const ROLLBACK_TIMEOUT_MS = 20_000;

/** Releases `claim` if it was stored, and resolves to the handoff's status. Leaves anyone else's claim in place. */
async function withdrawClaim(
	context: ShelfContext,
	id: string,
	claim: ShelfEvent,
	isInFlight: boolean,
): Promise<HandoffStatus> {
	const { store, handoff } = await findHandoff(context, id);
	const { status, statusEvent } = deriveStatus(handoff);
	if (statusEvent.at === claim.at && statusEvent.by.email === claim.by.email)
		return getHandoffStatus((await releaseHandoff(context, id)).handoff);
	if (!isInFlight || (status !== "waiting" && status !== "declined")) return status;
	// The remote may still be processing the push. Another event makes its compare-and-swap fail.
	const isFenced = await store.append(handoff, createShelfEvent("released", context));
	return isFenced ? status : withdrawClaim(context, id, claim, isInFlight);
}

/**
 * Undoes a take that failed with `error`, and resolves to a clause that describes the handoff's state. `claim` is the
 * event that may have been stored. It uses a new abort signal, so that it also works after an interruption.
 */
async function rollBackTake(
	{ dataDirectory, cwd, via }: ShelfContext,
	id: string,
	{ error, claim, transaction }: { error: unknown; claim?: ShelfEvent; transaction?: CheckoutTransaction },
): Promise<string> {
	try {
		await transaction?.rollBack();
		if (!claim) return "is still waiting";
		const context = await createShelfContext(dataDirectory, cwd, via, {
			signal: AbortSignal.timeout(ROLLBACK_TIMEOUT_MS),
		});
		const status = await withdrawClaim(context, id, claim, error instanceof UnconfirmedPushError);
		return status === "waiting" ? "is waiting again" : `is ${status}`;
	} catch (rollbackError) {
		return `may still be claimed (${formatPreview(getErrorMessage(rollbackError), 200)}). To undo the take: pi-handoff release ${id}`;
	}
}

/** Rethrows the failure of a step that changes the checkout, with the way to take the handoff without its code. */
function throwCodeFailure(error: unknown): never {
	throw new Error(
		`The sender's code could not be applied, so none of it is kept: ${formatPreview(getErrorMessage(error), 400)}\nRemove the cause and try again, or take the handoff without its code: answer No when asked about it, or add --no-patch.`,
		{ cause: error },
	);
}

/**
 * Takes a handoff for any interface: confirms, stages the code, claims, applies the code, and calls `options.deliver`.
 * Resolves to undefined if the user does not confirm. If a step fails, the checkout and the claim are rolled back.
 */
export async function takeHandoff(
	context: ShelfContext,
	id: string,
	options: TakeOptions,
): Promise<HandoffDelivery | undefined> {
	const { localStore, dataDirectory, signal } = context;
	const plan = await planTake(context, id);
	const { store, handoff: snapshot, summary, code } = plan;
	const needsConfirmation = options.alwaysConfirm || snapshot.to;
	if (needsConfirmation && !(await options.confirm({ question: `Take handoff ${snapshot.id}?`, summary })))
		return undefined;
	const codePrompt = code && !options.skipCode ? await createCodePrompt(code) : undefined;
	const isCodeAccepted = codePrompt !== undefined && (await options.confirm(codePrompt));

	const transaction = code && isCodeAccepted ? new CheckoutTransaction(code.checkout, snapshot.id) : undefined;
	let claim: ShelfEvent | undefined;
	let eventPublished: Promise<void> | undefined;
	try {
		const applyCode = code && transaction && (await prepareCode(transaction, code, signal).catch(throwCodeFailure));
		signal?.throwIfAborted();
		const event = createShelfEvent("claimed", context);
		claim = event;
		// Unlike `snapshot`, the claimed handoff includes the replies that arrived while the prompts were open.
		const handoff = await claimHandoff(store, snapshot, event);
		// Awaited only at the end, so that starting the webhook does not delay the delivery.
		eventPublished = publishLastEvent(context, handoff);
		const codeResult = (await applyCode?.().catch(throwCodeFailure)) ?? describeUnacceptedCode(code);
		const document = prepareDocumentForReader(
			context,
			options.readerInterface ?? context.via,
			handoff.id,
			plan.document,
		);
		const delivery = createDelivery({ ...plan, document }, handoff, codeResult);
		const commitCode = (): void => {
			if (codeResult.applied) localStore.markApplied(handoff.id);
			transaction?.commit();
		};
		signal?.throwIfAborted();
		await options.deliver(delivery, commitCode);
		commitCode();
		if (handoff.to) markEventsSeen(dataDirectory, [handoff]);
		return delivery;
	} catch (error) {
		// Callers distinguish these errors, with which `claimHandoff` refuses the claim.
		if (error instanceof ConflictError || error instanceof NotFoundError) {
			await transaction?.rollBack();
			throw error;
		}
		const state = await rollBackTake(context, snapshot.id, { error, claim, transaction });
		const reason = signal?.aborted ? "Interrupted." : getErrorMessage(error);
		throw new Error(`${reason}\nHandoff ${snapshot.id} could not be taken, and ${state}.`, { cause: error });
	} finally {
		await eventPublished;
	}
}
