// Keeps a rule unpinned when a session takes over the same source for a second time.

import { alignMessages } from "../record/align-messages.ts";
import { buildRecord } from "../record/build.ts";
import type { Transcript, Turn } from "../transcript/types.ts";
import type { SessionSource } from "./import-session.ts";

/**
 * Appends to `source` an unpin for each rule that the user unpinned in `currentTranscript`, if both share a message.
 * Only a message of `source` that was sent after the unpin can then pin the rule again.
 */
export function carryUnpins(source: SessionSource, currentTranscript: Transcript): SessionSource {
	const currentRecord = buildRecord(currentTranscript);
	const unpins = currentRecord.unpinned.filter(({ text }) => !currentRecord.rules.some((rule) => rule.text === text));
	if (unpins.length === 0) return source;
	const sourceRecord = buildRecord(source.transcript);
	const { renumberStored, renumberSession, sharedNumbers } = alignMessages(sourceRecord, currentRecord);
	if (sharedNumbers.size === 0) return source;
	const { turns } = source.transcript;
	const unpinTurns = unpins.map(
		({ text, place }, index): Turn => ({
			type: "unpinned",
			id: `unpin-${index}`,
			timestamp: Number.NaN,
			text,
			messageNumber:
				sourceRecord.words.findLast((message) => renumberStored(message.place) <= renumberSession(place))?.place ?? 0,
		}),
	);
	// They precede the last turn, whose id identifies what the notes cover.
	return { ...source, transcript: { ...source.transcript, turns: turns.toSpliced(-1, 0, ...unpinTurns) } };
}
