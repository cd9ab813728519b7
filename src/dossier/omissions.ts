// Lists what a dossier dropped, so that its card can tell the user.

import { containsAllSentences } from "../record/quote-match.ts";
import { keepLastByKey } from "../record/tool-activity.ts";
import { SECRET_MARKER } from "../redaction/known-secrets.ts";
import { hasRemovalMarker, type Redact } from "../redaction/redactor.ts";
import type { TemplateData } from "../templates/variables.ts";
import { mapTexts } from "../transcript/map-texts.ts";
import type { DroppedQuote, Omissions, Permission } from "../transcript/record-format.ts";
import { hasCutMarker } from "../utils/truncate.ts";
import type { Dossier } from "./dossier.ts";
import { isUnverifiedQuote } from "./parse.ts";
import { renderMaskingNotice } from "./sections.ts";

const LAPSED_REASON = "it lapsed";
/** Matches a masked value with up to 30 characters before it, which usually name it. */
const MASKED_VALUE_PATTERN = new RegExp(`(?:(?<!\\S)\\S.{0,29}?)?${RegExp.escape(SECRET_MARKER)}`, "g");

function listDroppedQuotes({ rules, permissions }: Dossier, earlierPermissions: readonly Permission[]): DroppedQuote[] {
	const isListed = ({ text }: Permission): boolean =>
		[...permissions.allowed, ...permissions.unverified].some((quote) => containsAllSentences(quote.text, text));
	const lapsedPermissions = keepLastByKey(earlierPermissions, ({ text }) => text).filter(
		(earlier) => !isListed(earlier) && !hasRemovalMarker(earlier.text),
	);
	return [
		...rules.unverified.map((quote): DroppedQuote => ({ kind: "rule", ...quote })),
		...permissions.unverified.map((quote): DroppedQuote => ({ kind: "permission", ...quote })),
		...lapsedPermissions.map(
			({ text, after }): DroppedQuote => ({ kind: "permission", text, after, reason: LAPSED_REASON }),
		),
	];
}

function listMaskedValues(text: string): string[] {
	const lines = text.split("\n").filter((line) => line.includes(SECRET_MARKER));
	return [...new Set(lines.flatMap((line) => line.match(MASKED_VALUE_PATTERN) ?? []))];
}

/**
 * Compares `dossier` with what was rendered of it: `text`, from `fittedData`. `earlierPermissions` were in force before
 * it, and must be redacted.
 */
export function listOmissions(
	dossier: Dossier,
	{ text, data: fittedData }: { readonly text: string; readonly data: TemplateData },
	earlierPermissions: readonly Permission[],
): Omissions {
	const { userWords, messageCount, numberedNotes } = fittedData;
	return {
		quotes: listDroppedQuotes(dossier, earlierPermissions),
		maskedValues: listMaskedValues(text.replace(renderMaskingNotice(fittedData), "")),
		cutMessageNumbers: userWords.filter((message) => hasCutMarker(message.text)).map(({ place }) => place),
		omittedMessageCount: messageCount - userWords.length,
		omittedNoteCount: dossier.record.numberedNotes.length - numberedNotes.length,
	};
}

/** Returns the `omissions` that still apply after the user has edited the dossier. `redact` removes deleted text. */
export function updateOmissions(omissions: Omissions, editedText: string, redact: Redact): Omissions {
	const unverifiedLines = editedText.split("\n").filter(isUnverifiedQuote);
	const isStillDropped = ({ text, reason }: DroppedQuote): boolean =>
		reason === LAPSED_REASON
			? !hasRemovalMarker(text)
			: unverifiedLines.some((line) => line.includes(text.split("\n", 1)[0] as string));
	return {
		...omissions,
		quotes: mapTexts(omissions.quotes, redact).filter(isStillDropped),
		maskedValues: omissions.maskedValues.filter((value) => editedText.includes(value)),
	};
}
