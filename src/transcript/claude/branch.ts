// Selects the active branch of a Claude Code session. Its rows form a tree, in which a rewind starts a new branch and a
// compaction starts a new root.

import { type JsonObject, type LineBlocks, parseJsonLines, toArray, toObject, toStringOrEmpty } from "../jsonl.ts";
import { findUnwrittenMessages, type NumberedLine } from "./queue.ts";
import { pickToolUseResultFields } from "./tools.ts";

/** A JSONL line that has a `uuid`, and is therefore a node of the tree. */
export interface ClaudeRow extends NumberedLine {
	/** The content blocks of the row's message. */
	readonly blocks: readonly JsonObject[];
	/** The preceding row in file order. */
	readonly previousRow: ClaudeRow | undefined;
	/** True if the row continues `previousRow`, whatever its parent field says. See `hasStaleParent`. */
	readonly followsPreviousRow: boolean;
}

/** Returns true if both rows belong to one assistant message. Claude Code writes one row per content block. */
export function isSameReply(row: ClaudeRow, otherRow: ClaudeRow | undefined): boolean {
	const getMessageId = ({ fields }: ClaudeRow): unknown => fields.type === "assistant" && toObject(fields.message).id;
	return Boolean(
		otherRow &&
			getMessageId(row) &&
			getMessageId(row) === getMessageId(otherRow) &&
			row.fields.requestRef === otherRow.fields.requestRef,
	);
}

/**
 * Returns true if the parent field of a new row skips a compaction that is on the active branch. Some versions continue
 * from the row before the boundary instead of the summary. At a later compaction, they also write the early rows again,
 * and continue from the last copy. `precedingRow` is the row in the preceding line, or its original.
 */
function hasStaleParent(
	fields: JsonObject,
	boundary: ClaudeRow | undefined,
	precedingRow: ClaudeRow | undefined,
): boolean {
	if (!boundary || !precedingRow) return false;
	const parentUuid = fields.parentUuid ?? fields.logicalParentUuid;
	// Only a copy can precede a new row and have an original before the boundary.
	if (precedingRow.lineNumber < boundary.lineNumber) return parentUuid === precedingRow.fields.uuid;
	return Boolean(precedingRow.fields.isCompactSummary) && parentUuid === boundary.fields.logicalParentUuid;
}

/** Matches the start of the large lines that are not part of the tree: request copies and file backups. */
const UNPARSED_LINE_PATTERN = /^\{"type":"(?:api-request[\w-]*|file-history-snapshot)"/;

/**
 * Returns the rows by uuid and the queue operations, in file order, and the last line of each type that has no uuid.
 * Skips copies of rows, which some versions write at a compaction or a resume.
 */
function parseRows(
	content: LineBlocks,
	isSubagent: boolean,
): { rows: Map<string, ClaudeRow>; operations: NumberedLine[]; stateByType: Map<unknown, JsonObject> } {
	const stateByType = new Map<unknown, JsonObject>();
	const operations: NumberedLine[] = [];
	const rows = new Map<string, ClaudeRow>();
	let lineNumber = 0;
	let [previousRow, copiedRow, boundary]: (ClaudeRow | undefined)[] = [];
	for (const value of parseJsonLines(content, UNPARSED_LINE_PATTERN)) {
		lineNumber++;
		const fields = toObject(value);
		const uuid = toStringOrEmpty(fields.uuid);
		if (fields.type === "queue-operation") operations.push({ lineNumber, fields });
		if (!uuid) stateByType.set(fields.type, fields);
		if (!uuid || Boolean(fields.isSidechain) !== isSubagent) continue;
		const precedingRow = copiedRow ?? previousRow;
		copiedRow = rows.get(uuid);
		if (copiedRow) continue;
		if (fields.toolUseResult) Object.assign(fields, { toolUseResult: pickToolUseResultFields(fields.toolUseResult) });
		const blocks = toArray(toObject(fields.message).content).map(toObject);
		const followsPreviousRow = hasStaleParent(fields, boundary, precedingRow);
		previousRow = { lineNumber, fields, blocks, previousRow, followsPreviousRow };
		rows.set(uuid, previousRow);
		if (fields.subtype === "compact_boundary") boundary = previousRow;
	}
	return { rows, operations, stateByType };
}

/** Converts an `enqueue` operation to the row that newer versions write for its message. */
function createQueuedRow({ lineNumber, fields: { timestamp, content } }: NumberedLine): ClaudeRow {
	const fields = { type: "attachment", timestamp, attachment: { type: "queued_command", prompt: content } };
	return { lineNumber, fields, blocks: [], previousRow: undefined, followsPreviousRow: false };
}

/** Returns the parent of `row`, across compactions. Falls back to the preceding row if the parent is missing. */
function findParentRow(row: ClaudeRow, rows: ReadonlyMap<string, ClaudeRow>): ClaudeRow | undefined {
	if (row.followsPreviousRow) return row.previousRow;
	const { parentUuid, logicalParentUuid, subtype, compactMetadata } = row.fields;
	if (subtype === "compact_boundary") {
		// After "Summarize from here", `logicalParentUuid` skips the summarized messages, so it is ignored.
		const logicalParent = toObject(compactMetadata).messagesSummarized
			? undefined
			: rows.get(toStringOrEmpty(logicalParentUuid));
		return logicalParent && logicalParent.lineNumber < row.lineNumber ? logicalParent : row.previousRow;
	}
	return parentUuid === null ? undefined : (rows.get(toStringOrEmpty(parentUuid)) ?? row.previousRow);
}

interface ActiveBranch {
	/** In file order. */
	readonly rows: ClaudeRow[];
	/** The last line of each type that is outside the tree, such as `relocated`. */
	readonly stateByType: ReadonlyMap<unknown, JsonObject>;
}

/** Returns the newest branch. `isSubagent` selects the sidechain rows of a subagent's file. */
export function parseActiveBranch(content: LineBlocks, isSubagent = false): ActiveBranch {
	const { rows, operations, stateByType } = parseRows(content, isSubagent);
	const allRows = [...rows.values()];
	const activeRows = new Set<ClaudeRow | undefined>();
	const leaf = allRows.findLast(
		({ fields }) => fields.message || fields.attachment || fields.subtype === "compact_boundary",
	);
	for (let row = leaf; row && !activeRows.has(row); row = findParentRow(row, rows)) activeRows.add(row);

	// Parallel tool calls fork the tree, because each result is a child of its own call. Those rows are included too.
	const callIds = new Set<unknown>();
	const branch = allRows.filter((row) => {
		const { blocks } = row;
		if (!activeRows.has(row)) {
			const parent = findParentRow(row, rows);
			const isResultOfActiveCall = blocks.some(
				({ type, tool_use_id }) => type === "tool_result" && callIds.has(tool_use_id),
			);
			if (!isResultOfActiveCall && !(activeRows.has(parent) && isSameReply(row, parent))) return false;
			activeRows.add(row);
		}
		for (const { type, id } of blocks) if (type === "tool_use") callIds.add(id);
		return true;
	});
	const messagesByReply = findUnwrittenMessages(operations, allRows);
	const addQueuedRows = (row: ClaudeRow): ClaudeRow[] => [
		...(messagesByReply.get(row) ?? []).map(createQueuedRow),
		row,
	];
	return { rows: messagesByReply.size > 0 ? branch.flatMap(addQueuedRows) : branch, stateByType };
}
