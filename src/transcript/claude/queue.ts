// Recovers the messages that older versions of Claude Code delivered during a run without writing a row for them. Only
// their queue operations remain: an `enqueue` with the text, and a later `remove` that does not say what it removed.

import { type JsonObject, joinContentTexts, toObject } from "../jsonl.ts";

/** A parsed line of a session file. */
export interface NumberedLine {
	readonly lineNumber: number;
	readonly fields: JsonObject;
}

/** Matches a queue item that is no message: a slash command, or generated JSON or markup other than a job's end. */
const NON_MESSAGE_PATTERN = /^\s*(?:[/{]|<(?!task-notification>)|$)/;

const getText = (content: unknown): string => joinContentTexts(content).trim();

/**
 * Returns the `enqueue` operations that were removed and have no row, by the first of `rows` that is a reply after the
 * removal. Both lists are in file order.
 */
export function findUnwrittenMessages(
	operations: readonly NumberedLine[],
	rows: readonly NumberedLine[],
): Map<NumberedLine, NumberedLine[]> {
	const messagesByReply = new Map<NumberedLine, NumberedLine[]>();
	const isRemoval = ({ fields }: NumberedLine): boolean => fields.operation === "remove" && !fields.content;
	if (!operations.some(isRemoval)) return messagesByReply;
	const writtenMessages = rows.flatMap(({ lineNumber, fields: { type, message, attachment } }) => {
		const text = getText(type === "user" ? toObject(message).content : toObject(attachment).prompt);
		return text ? { lineNumber, text } : [];
	});
	let queue: NumberedLine[] = [];
	for (const operation of operations) {
		const { lineNumber, fields } = operation;
		if (fields.operation === "enqueue") {
			const text = getText(fields.content);
			const isWritten = writtenMessages.some((row) => row.lineNumber > lineNumber && row.text.includes(text));
			if (!isWritten && !NON_MESSAGE_PATTERN.test(text)) queue.push(operation);
			continue;
		}
		const reply =
			queue.length > 0 &&
			isRemoval(operation) &&
			rows.find((row) => row.lineNumber > lineNumber && row.fields.type === "assistant");
		if (reply) messagesByReply.getOrInsert(reply, []).push(...queue);
		// Any other operation delivered the queue in rows, or returned it to the editor.
		queue = [];
	}
	return messagesByReply;
}
