// Describes what a dossier dropped, for its card and for the notice in other interfaces.

import type { DroppedQuote, Omissions } from "../../transcript/record-format.ts";
import { collapseWhitespace, formatCount, formatOmittedCount } from "../../utils/text.ts";

/** In characters. A card shows the first dropped quote in full up to this length. */
export const MAX_VISIBLE_QUOTE_LENGTH = 300;
const MAX_LISTED_MESSAGES = 5;

export function formatDroppedQuote({ kind, text, after, reason }: DroppedQuote): string {
	const context = after ? `, in answer to "${after.text}"` : "";
	return collapseWhitespace(`${kind === "rule" ? "Rule" : "Permission"} (${reason}): "${text}"${context}`);
}

/** Returns a sentence about the messages and notes that did not fit, or "" if all did. */
export function describeCuts({ cutMessageNumbers, omittedMessageCount, omittedNoteCount }: Omissions): string {
	const numbers = cutMessageNumbers.slice(0, MAX_LISTED_MESSAGES).map((number) => `#${number}`);
	const numberList = numbers.join(", ") + formatOmittedCount(cutMessageNumbers.length - numbers.length, " ");
	const cuts = [
		numbers.length > 0 && `The middle of your ${numbers.length > 1 ? "messages" : "message"} ${numberList}`,
		omittedMessageCount > 0 && formatCount(omittedMessageCount, "earlier message"),
		omittedNoteCount > 0 && formatCount(omittedNoteCount, "numbered note"),
	].filter(Boolean);
	return cuts.length > 0 ? `${cuts.join("; ")}. The agent can search for the full text.` : "";
}
