// Reads the numbered notes from a dossier's Markdown, which the user may have edited.

import { parseNoteLines } from "../record/note-lines.ts";
import { NumberedNotes } from "../record/numbered-notes.ts";
import { LIST_ROLES, type ListRole } from "../templates/roles.ts";
import type { StoredRecord } from "../transcript/record-format.ts";
import { CUT_MARKER_PATTERN } from "../utils/truncate.ts";
import { ParsedDossier } from "./parse.ts";

const OMISSION_LINE_PATTERN = new RegExp(`^- ${CUT_MARKER_PATTERN.source}\\s*$`);

/** Returns a function that gets the lines of one list. */
export function createDocumentReader({ sections }: ParsedDossier): (list: ListRole) => string {
	return (list) =>
		sections
			.flatMap(({ role, bodyLines }) => (role === list ? bodyLines : []))
			.filter((line) => !OMISSION_LINE_PATTERN.test(line))
			.join("\n");
}

/**
 * Returns `record` with the numbered notes as they stand in its dossier `markdown`, which the user may have edited. An
 * entry that the dossier never showed is unchanged.
 */
export function applyDocumentNotes(record: StoredRecord, markdown: string, timestamp: number): StoredRecord {
	if (!record.numbered) return record;
	const notes = new NumberedNotes(record.numbered);
	const getSection = createDocumentReader(new ParsedDossier(markdown, record.roles));
	const linesByList = LIST_ROLES.map((list) => [list, parseNoteLines(getSection(list), "document")] as const);
	const lines = linesByList.flatMap(([, listLines]) => listLines);
	const keptIds = new Set(lines.map((line) => line.id ?? (line.type === "text" && notes.findByText(line.text)?.id)));
	const stamp = { hop: Math.max(1, record.chain.length), at: timestamp, byUser: true } as const;
	for (const { id, omitted } of notes.entries) if (!omitted && !keptIds.has(id)) notes.retire(id);
	for (const [list, listLines] of linesByList) {
		for (const line of listLines) notes.applyLines(list, [line], stamp);
	}
	return { ...record, numbered: notes.toStored() };
}
