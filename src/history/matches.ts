// Converts search hits to the matches that are shown to the user. `format.ts` formats them for a model.

import type { RedactedText, Redactor } from "../redaction/redactor.ts";
import { formatDate } from "../utils/text.ts";
import { createExcerpt, describeLocation, joinPassages, toItemPosition, toRedactedPosition } from "./format.ts";
import type { SearchHit } from "./succession.ts";
import { toSearchableText } from "./trigram-index.ts";

export interface HistoryMatch {
	/** The speaker, the time, the session and any labels, on one line. */
	readonly heading: RedactedText;
	readonly sessionName: RedactedText;
	readonly date: string;
	/** One line that starts shortly before the match, so that the match is visible in a narrow row. */
	readonly snippet: RedactedText;
	/** Returns the match with the lines that follow it. */
	getExcerpt(): RedactedText;
	/** Returns the whole entry, and the offset of the match in it. */
	readEntry(): { text: RedactedText; offset: number };
}

export interface MatchList {
	/** Best first. */
	readonly matches: readonly HistoryMatch[];
	/** The number of sessions that were searched, including the current one. */
	readonly sessionCount: number;
	/** A sentence for each session that could not be searched completely. */
	readonly problems: readonly string[];
}

/** The number of characters that a snippet shows before the match. */
const SNIPPET_PREFIX_LENGTH = 12;

export function createHistoryMatch(
	{ item, chunk, position, hasEveryWord }: SearchHit,
	redactor: Redactor,
): HistoryMatch {
	const { redactText } = redactor;
	const { speaker, timestamp } = chunk.owner;
	return {
		heading: redactor.redactDocument(`${speaker} · ${describeLocation(item)}${hasEveryWord ? "" : " · partial match"}`),
		sessionName: redactor.redactDocument(item.source.name),
		date: Number.isNaN(new Date(timestamp).getTime()) ? "date unknown" : formatDate(timestamp),
		snippet: createExcerpt(chunk.text, position, redactText, SNIPPET_PREFIX_LENGTH),
		getExcerpt: () => createExcerpt(chunk.text, position, redactText),
		readEntry: () => ({
			text: redactText(toSearchableText(joinPassages(item.passages))),
			offset: toRedactedPosition(item, toItemPosition(item, chunk.owner, position), redactText),
		}),
	};
}
