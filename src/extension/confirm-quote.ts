// Lets the user confirm a rule or a permission that a handoff dropped, which makes it their own statement.

import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { buildRecord } from "../record/build.ts";
import {
	type ConfirmedQuoteData,
	ENTRY,
	getEntryData,
	type HopData,
	type PinnedRuleData,
} from "../transcript/pi/entries.ts";
import type { DroppedQuote } from "../transcript/record-format.ts";
import { collapseWhitespace } from "../utils/text.ts";
import { createCurrentRedactor } from "./redaction.ts";
import type { Session } from "./session.ts";
import { getCurrentTranscript } from "./transcript.ts";
import { formatDroppedQuote, MAX_VISIBLE_QUOTE_LENGTH } from "./ui/card-omissions.ts";
import { selectChoice } from "./ui/dialogs.ts";

/**
 * Returns the quotes on the newest card that are not confirmed yet. `isCardNewest` is false once a reply follows it.
 */
function findDroppedQuotes({ sessionManager }: ExtensionContext): { quotes: DroppedQuote[]; isCardNewest: boolean } {
	const branch = sessionManager.getBranch();
	const hopIndex = branch.findLastIndex((entry) => getEntryData(entry, ENTRY.hop));
	const entries = hopIndex < 0 ? [] : branch.slice(hopIndex);
	const droppedQuotes = entries.flatMap((entry) => getEntryData<HopData>(entry, ENTRY.hop)?.omissions?.quotes ?? []);
	const confirmedQuotes = entries.flatMap((entry) => getEntryData<ConfirmedQuoteData>(entry, ENTRY.confirmed) ?? []);
	return {
		quotes: droppedQuotes.filter(
			({ kind, text }) => !confirmedQuotes.some((quote) => quote.kind === kind && quote.text === text),
		),
		isCardNewest: !entries.some((entry) => entry.type === "message" && entry.message.role === "assistant"),
	};
}

function storeConfirmation(session: Session, { kind, text, after }: DroppedQuote): void {
	const effect = kind === "rule" ? "It is a standing rule, and binds you." : "It is a permission, with its conditions.";
	const context = after ? `\nIt answered this, and covers no more: ${after.text}` : "";
	const content = `The user confirmed the following quote as their own words. ${effect}\n> ${text}${context}`;
	session.pi.appendEntry<ConfirmedQuoteData>(ENTRY.confirmed, { version: 1, kind, text, after });
	if (kind === "rule") {
		const place = buildRecord(getCurrentTranscript(session.ctx)).places;
		session.pi.appendEntry<PinnedRuleData>(ENTRY.pinned, { version: 1, text, place });
	}
	session.pi.sendMessage(
		{ customType: ENTRY.confirmed, content: createCurrentRedactor(session).redactText(content), display: false },
		{ triggerTurn: false },
	);
	session.notifyUser(
		`${kind === "rule" ? "Pinned as your rule" : "Confirmed as your permission"}: ${collapseWhitespace(text)}`,
	);
}

/** Confirms the only dropped quote if the user can read all of it on the card, and otherwise asks which one. */
export async function confirmDroppedQuote(session: Session): Promise<void> {
	const { quotes, isCardNewest } = findDroppedQuotes(session.ctx);
	const labels = quotes.map(formatDroppedQuote);
	const [firstLabel] = labels;
	if (!firstLabel) return session.notifyUser("The last handoff left no rule or permission to confirm.");
	const isOnScreen = isCardNewest && labels.length === 1 && firstLabel.length <= MAX_VISIBLE_QUOTE_LENGTH;
	const label = isOnScreen
		? firstLabel
		: await selectChoice(session.ctx.ui, "Which of these do you confirm as your own words?", labels);
	const quote = quotes[labels.indexOf(label ?? "")];
	if (quote) storeConfirmation(session, quote);
}
