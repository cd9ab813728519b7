// Takes a handoff from the shelf into the current session, for /takeover and the tool's `take` action.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { findOpenQuestion } from "../../record/outcomes.ts";
import { type HandoffDelivery, takeHandoff } from "../../shelf/actions/take.ts";
import type { ShelfContext } from "../../shelf/context.ts";
import { findSavedGoal } from "../../shelf/document.ts";
import { getSender, getThreadEvents, type Handoff } from "../../shelf/handoff.ts";
import { listWaitingHandoffs } from "../../shelf/query.ts";
import { CONTINUE_INSTRUCTION } from "../../transcript/markers.ts";
import { ENTRY } from "../../transcript/pi/entries.ts";
import type { StoredRecord } from "../../transcript/record-format.ts";
import { formatPreview } from "../../utils/text.ts";
import type { Session } from "../session.ts";
import { persistSession, writeTakeoverMetadata } from "../session-metadata.ts";
import {
	type DialogRunner,
	formatHandoffChoice,
	MAX_CHOICES,
	notifyListingProblems,
	runWithShelfContext,
	type SessionChoice,
} from "./dialogs.ts";

/** The details of a taken handoff that are shown to the user. Stored in the session, so the keys must not change. */
export interface TakenHandoffDetails {
	readonly version: 1;
	readonly id: string;
	readonly title: string;
	/** The sender's name, for a team handoff. */
	readonly from?: string;
	readonly note?: string;
	/** The number of messages in its thread. */
	readonly replies: number;
	/** The result of applying the sender's code, or what has changed since a local handoff was saved. May be empty. */
	readonly outcome: string;
}

interface TakeRequest {
	/** The handoff's id. If undefined or empty, the user selects a handoff. */
	readonly id: string | undefined;
	/** A user who names their own handoff is not asked to confirm. A request by the model always needs confirmation. */
	readonly requestedBy: "user" | "model";
	readonly sessionChoices?: readonly SessionChoice[];
	/** Sends the message to the agent. If it throws, the claim is released. */
	readonly deliver?: (message: string, details: TakenHandoffDetails) => void;
}

type TakeResult =
	| { readonly outcome: "taken"; readonly message: string }
	| { readonly outcome: "session"; readonly choice: SessionChoice }
	| { readonly outcome: "none" | "refused" };

async function selectHandoffOrSession(
	ctx: ExtensionContext,
	waitingHandoffs: readonly Handoff[],
	sessionChoices: readonly SessionChoice[],
) {
	const listedHandoffs = waitingHandoffs.slice(0, MAX_CHOICES);
	const labels = [...listedHandoffs.map(formatHandoffChoice), ...sessionChoices.map(({ label }) => label)];
	if (!ctx.hasUI)
		throw new Error(`Pi cannot show a list in this mode. Name the handoff to take: /takeover ID\n${labels.join("\n")}`);
	const truncationNotice =
		waitingHandoffs.length > listedHandoffs.length
			? ` (the newest ${listedHandoffs.length} of ${waitingHandoffs.length})`
			: "";
	const label = await ctx.ui.select(`Take over which handoff?${truncationNotice}`, labels, { signal: ctx.signal });
	return [...listedHandoffs, ...sessionChoices][labels.indexOf(label ?? "")];
}

/** Formats the message for the model. A handoff without a record is delivered as untrusted text. */
function formatDeliveryMessage({ handoff, record, document, untrustedDocument }: HandoffDelivery): string {
	const opening =
		record && !handoff.to
			? `The user took handoff ${handoff.id} from the shelf, where it was saved from their own session. Files may have changed since.`
			: `The user took handoff ${handoff.id} from the shelf.`;
	return `${opening} ${CONTINUE_INSTRUCTION}\n\n${record ? document : untrustedDocument}`;
}

const MAX_QUESTION_LENGTH = 300;

/**
 * Delivers `message` through `deliver`, which starts the agent. If the work waits for the user's answer, adds it to the
 * session without starting the agent. Returns the text to append to the user's notice.
 */
export function deliverOrAwaitAnswer<Details>(
	{ pi, ctx }: Session,
	deliver: (message: string, details: Details) => void,
	{
		message,
		details,
		document,
		record,
	}: { message: string; details: Details; document: string; record?: StoredRecord },
): string {
	// As with /sh, a goal or interrupted work starts the agent. Without a UI, nobody could answer.
	const canWait = ctx.hasUI && record && record.ending?.kind !== "working" && !findSavedGoal(document, record);
	const question = canWait && findOpenQuestion(record, [], []);
	if (!question) {
		deliver(message, details);
		return "";
	}
	pi.sendMessage({ customType: ENTRY.document, content: message, display: true, details }, { triggerTurn: false });
	persistSession(ctx);
	const lastParagraph =
		question.text
			.trim()
			.split(/\n\s*\n/)
			.at(-1) ?? "";
	return `\nThe agent is waiting for your answer: ${formatPreview(lastParagraph, MAX_QUESTION_LENGTH)}`;
}

function createTakenDetails({ handoff, outcome }: HandoffDelivery): TakenHandoffDetails {
	const { id, title, note, to } = handoff;
	return {
		version: 1,
		id,
		title,
		from: to && getSender(handoff).name,
		note,
		replies: getThreadEvents(handoff).length,
		outcome,
	};
}

/**
 * Selects a handoff, confirms it if necessary, claims it and stores its record in the session. If the user selects one
 * of `request.sessionChoices`, returns that choice for the caller to take over.
 */
export async function takeIntoSession(
	session: Session,
	ctx: ExtensionContext,
	request: TakeRequest,
): Promise<TakeResult> {
	const { sessionChoices = [] } = request;
	const takeById = async (
		shelfContext: ShelfContext,
		runDialog: DialogRunner,
		id: string,
		isConfirmed: boolean,
	): Promise<TakeResult> => {
		const completedDelivery = await takeHandoff(shelfContext, id, {
			alwaysConfirm: !isConfirmed,
			confirm({ question, summary }) {
				if (!ctx.hasUI)
					throw new Error(
						"A teammate's handoff needs your confirmation, and Pi cannot ask in this mode. Use pi-handoff take.",
					);
				return runDialog(() => ctx.ui.confirm(question, summary, { signal: shelfContext.signal }));
			},
			deliver(delivery) {
				const details = createTakenDetails(delivery);
				session.pi.appendEntry(ENTRY.takenHandoff, details);
				const { from = "the shelf", title } = details;
				writeTakeoverMetadata(session, { from, title, document: delivery.document, record: delivery.record });
				const message = formatDeliveryMessage(delivery);
				const waitNotice = request.deliver
					? deliverOrAwaitAnswer(session, request.deliver, { ...delivery, message, details })
					: "";
				session.notifyUser(`Took handoff ${details.id}. ${details.outcome}`.trim() + waitNotice);
			},
		});
		return completedDelivery
			? { outcome: "taken", message: formatDeliveryMessage(completedDelivery) }
			: { outcome: "refused" };
	};

	return runWithShelfContext(session, ctx, async (shelfContext, runDialog) => {
		if (request.id) return takeById(shelfContext, runDialog, request.id, request.requestedBy === "user");
		const { handoffs, problems } = await listWaitingHandoffs(shelfContext);
		notifyListingProblems(session, problems);
		const [newest] = handoffs;
		if (!newest && sessionChoices.length === 0) return { outcome: "none" };
		if (newest && request.requestedBy === "model" && handoffs.length === 1)
			return takeById(shelfContext, runDialog, newest.id, false);
		const choice = await runDialog(() => selectHandoffOrSession(ctx, handoffs, sessionChoices));
		if (!choice) return { outcome: "refused" };
		return "id" in choice ? takeById(shelfContext, runDialog, choice.id, true) : { outcome: "session", choice };
	});
}
