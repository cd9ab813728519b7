// Numbers the user's messages of two records in one sequence, in order of time, when a session receives a record.

import type { Quote, RecordedMessage, StoredRecord } from "../transcript/record-format.ts";

type MessageList = Pick<StoredRecord, "words" | "places">;

/** Maps a message number of one record to its number in the merged record. */
type Renumber = (messageNumber: number) => number;

/** The common numbering of a stored record and the record of the session that received it. */
export interface MessageAlignment {
	readonly renumberStored: Renumber;
	readonly renumberSession: Renumber;
	/** The number of messages in the merged record, including those that the records omit. */
	readonly messageCount: number;
	/** The session's numbers of the messages that both records cover. */
	readonly sharedNumbers: ReadonlySet<number>;
}

/** A goal's id is only its message number, so its text is compared too. */
const getMessageKey = ({ id, kind, text }: RecordedMessage): string => (kind === "goal" ? `${id} ${text}` : id);

/** Assigns merged numbers to the messages of one record, from first to last. */
class MessageCursor {
	/** The merged number for each message number so far. Index 0 is the position before the first message. */
	readonly #mergedNumbers = [0];
	readonly #messagesByNumber: Map<number, RecordedMessage>;
	#previousTime: number | undefined;

	constructor({ words }: MessageList) {
		this.#messagesByNumber = new Map(words.map((message) => [message.place, message]));
	}

	get nextNumber(): number {
		return this.#mergedNumbers.length;
	}

	/** The time of the next message or, if the record omits it, of the preceding one. NaN if neither is known. */
	get nextTime(): number {
		return this.#messagesByNumber.get(this.nextNumber)?.at ?? this.#previousTime ?? Number.NaN;
	}

	hasMessageAt(offset: number): boolean {
		return this.#messagesByNumber.has(this.nextNumber + offset);
	}

	assignNext(mergedNumber: number): void {
		this.#previousTime = this.nextTime;
		this.#mergedNumbers.push(mergedNumber);
	}

	/** A pinned rule can have the number after the last message, and then follows that message. */
	readonly renumber: Renumber = (messageNumber) =>
		this.#mergedNumbers[messageNumber] ?? (this.#mergedNumbers.at(-1) ?? 0) + 1;
}

/**
 * Aligns the records at the messages that both contain, and interleaves the others by time. The stored record's message
 * comes first if a time is unknown.
 */
export function alignMessages(storedRecord: MessageList, sessionRecord: MessageList): MessageAlignment {
	const [stored, session] = [new MessageCursor(storedRecord), new MessageCursor(sessionRecord)];
	const sharedNumbers = new Set<number>();
	let messageCount = 0;
	const interleaveUntil = (storedEnd: number, sessionEnd: number): void => {
		while (stored.nextNumber < storedEnd || session.nextNumber < sessionEnd) {
			const isSessionNext =
				session.nextNumber < sessionEnd && (stored.nextNumber >= storedEnd || session.nextTime < stored.nextTime);
			(isSessionNext ? session : stored).assignNext(++messageCount);
		}
	};
	const storedNumbersByKey = new Map(storedRecord.words.map((message) => [getMessageKey(message), message.place]));
	for (const message of sessionRecord.words) {
		const storedNumber = storedNumbersByKey.get(getMessageKey(message)) ?? 0;
		const gapLength = storedNumber - stored.nextNumber;
		if (gapLength < 0 || message.place < session.nextNumber) continue;
		// Gaps of equal length are the same messages, if one of the records omits each of them.
		const isGapShared =
			gapLength === message.place - session.nextNumber &&
			Array.from({ length: gapLength }).every(
				(_, offset) => !stored.hasMessageAt(offset) || !session.hasMessageAt(offset),
			);
		if (!isGapShared) interleaveUntil(storedNumber, message.place);
		while (stored.nextNumber <= storedNumber) {
			sharedNumbers.add(session.nextNumber);
			stored.assignNext(++messageCount);
			session.assignNext(messageCount);
		}
	}
	interleaveUntil(storedRecord.places + 1, sessionRecord.places + 1);
	return { renumberStored: stored.renumber, renumberSession: session.renumber, messageCount, sharedNumbers };
}

/** Returns `record` with `renumber` applied to every message number in it. */
export function renumberRecord<Source extends StoredRecord>(record: Source, renumber: Renumber): Source {
	const renumberItem = <Item extends { place: number; firstPlace?: number }>(item: Item): Item => ({
		...item,
		place: renumber(item.place),
		...(item.firstPlace && { firstPlace: renumber(item.firstPlace) }),
	});
	return {
		...record,
		words: record.words.map(renumberItem),
		rules: record.rules.map((rule) => ({ ...renumberItem(rule), later: rule.later?.map(renumberItem) })),
		unpinned: record.unpinned.map(renumberItem),
		outcomes: record.outcomes?.map(renumberItem),
		planMode: record.planMode && renumberItem(record.planMode),
		approvedPlan: record.approvedPlan && renumberItem(record.approvedPlan),
		...(record.notedPlaces && { notedPlaces: renumber(record.notedPlaces) }),
	};
}

type Unpin = StoredRecord["unpinned"][number];

/** Returns the unpins of `record` that `otherRecord`, which has the same numbering, does not contain. */
export function listUnseenUnpins(record: StoredRecord, otherRecord: StoredRecord): Unpin[] {
	return record.unpinned.filter(
		({ text, place }) => !otherRecord.unpinned.some((other) => other.text === text && other.place >= place),
	);
}

/** Returns true if one of `unpins` removed `rule`, and the user did not state the rule again afterwards. */
export function isUnpinned(rule: Quote, unpins: readonly Unpin[]): boolean {
	// A rule from `/sh-rules` has the number of the next message.
	const statedNumber = rule.kind === "pinned" ? rule.place - 1 : rule.place;
	return unpins.some(({ text, place }) => text === rule.text && place >= statedNumber);
}
