// Restores the history of a forked Claude Code session. A fork copies only the rows since the last compaction, and does
// not name the session that it came from. That session is found by the compaction's row, which both files contain.

import { statSync } from "node:fs";
import { dirname } from "node:path";
import { type FileLoader, listSessionFiles } from "../adapter.ts";
import { toStringOrEmpty } from "../jsonl.ts";
import { type ClaudeRow, parseActiveBranch } from "./branch.ts";

/** The rows that one session file contributes to a branch. */
export interface BranchSegment {
	readonly file: string;
	readonly rows: readonly ClaudeRow[];
}

/** Returns the rows of `file` that precede `boundary`. Returns none if the file lacks that row or is unreadable. */
function readRowsBefore(boundary: ClaudeRow, file: string, loadFile: FileLoader): ClaudeRow[] {
	try {
		if (statSync(file).mtimeMs < Date.parse(toStringOrEmpty(boundary.fields.timestamp))) return [];
		let blockOffset = 0;
		for (const block of loadFile(file)) {
			const offset = block.indexOf(`"uuid":${JSON.stringify(boundary.fields.uuid)}`);
			if (offset >= 0) return parseActiveBranch(loadFile(file, blockOffset + offset)).rows;
			blockOffset += block.length;
		}
		return [];
	} catch {
		return [];
	}
}

/** Returns `segment`, preceded by the segments of the sessions that it was forked from. `laterFiles` are skipped. */
export function prependForkOrigins(
	segment: BranchSegment,
	loadFile: FileLoader,
	laterFiles: readonly string[] = [],
): BranchSegment[] {
	const [firstRow] = segment.rows;
	if (firstRow?.fields.subtype !== "compact_boundary" || firstRow.previousRow) return [segment];
	const visitedFiles = [segment.file, ...laterFiles];
	for (const file of listSessionFiles(dirname(segment.file))) {
		const rows = visitedFiles.includes(file) ? [] : readRowsBefore(firstRow, file, loadFile);
		if (rows.length === 0) continue;
		// The fork also has copies of the rows that the compaction kept in the context.
		const uuids = new Set(rows.map(({ fields }) => fields.uuid));
		const newRows = segment.rows.filter(({ fields }) => !uuids.has(fields.uuid));
		return [...prependForkOrigins({ file, rows }, loadFile, visitedFiles), { ...segment, rows: newRows }];
	}
	return [segment];
}
