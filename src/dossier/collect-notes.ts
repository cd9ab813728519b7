// Collects the numbered notes that hold at the end of a transcript.

import { findTakenDocument } from "../record/build.ts";
import { parseNoteLines } from "../record/note-lines.ts";
import { getNoteList, type NoteStamp, NumberedNotes } from "../record/numbered-notes.ts";
import { hasRemovalMarker, type Redact, redactEach } from "../redaction/redactor.ts";
import { type DeclaredRoles, getNoteRole, LIST_ROLES, type ListRole } from "../templates/roles.ts";
import type { StoredNumberedNotes, StoredRecord } from "../transcript/record-format.ts";
import { getStoredRecord, type TodoItem, type Turn } from "../transcript/types.ts";
import { createDocumentReader } from "./document-notes.ts";
import { ParsedDossier } from "./parse.ts";

type SectionReader = (list: ListRole) => string;

/** Reads the lists from a writer's `sections`, by title. */
export function createSectionReader(
	sections: Iterable<readonly [title: string, text: string]>,
	roles?: DeclaredRoles,
): SectionReader {
	const textsByRole = new Map(Array.from(sections, ([title, text]) => [getNoteRole(title, roles), text]));
	return (list) => textsByRole.get(list) ?? "";
}

/** Adds the entries of a document that came without their record. They keep their ids where those are free. */
function adoptEntries(notes: NumberedNotes, getSection: SectionReader, stamp: NoteStamp): void {
	for (const list of LIST_ROLES) {
		const lines = parseNoteLines(getSection(list), "document").filter((line) => line.type !== "retire");
		const freeIds = new Set(
			lines.flatMap(({ id }) => (id && getNoteList(id) === list && !notes.isAssigned(id) ? id : [])),
		);
		for (const { id = "", text } of lines) {
			if (freeIds.delete(id) && !notes.get(id) && !notes.findByText(text)) notes.set(id, text, stamp);
			else notes.add(list, text, stamp);
		}
	}
}

/** Returns the notes of the record at `index`. A record from before release 0.3.0 has them as plain text. */
function readRecordNotes(record: StoredRecord, turns: readonly Turn[], index: number): NumberedNotes {
	const notes = new NumberedNotes(record.numbered);
	if (record.numbered) return notes;
	const stamp = { hop: Math.max(1, record.chain.length), at: record.notes?.at ?? record.start.at };
	// Release 0.1.0 stored them only in the dossier, which is the compaction's summary or follows the record.
	const dossierTurn = turns
		.slice(index, index + 3)
		.find((turn) => turn.type === "summary" || turn.type === "prompt" || turn.type === "notice");
	const isDossier = dossierTurn?.type !== "prompt" || dossierTurn.from === "dossier";
	const getSection = record.notes
		? createSectionReader(Object.entries(record.notes.sections ?? {}))
		: createDocumentReader(new ParsedDossier((isDossier && dossierTurn?.text) || ""));
	adoptEntries(notes, getSection, stamp);
	return notes;
}

/** The numbered notes of a session. */
export interface SessionNotes {
	readonly notes: NumberedNotes;
	/** The session's hop number. */
	readonly hop: number;
}

/**
 * Returns the numbered notes after `turns`. Notes that were written ahead and that no handoff has used count once Pi
 * has compacted what they cover. With `includeCached`, the newest of them count in any case.
 */
export function collectNumberedNotes(turns: readonly Turn[], { includeCached = false } = {}): SessionNotes {
	let [notes, hop] = [new NumberedNotes(), 1];
	let chainId: number | undefined;
	/** The earlier sessions in which the entries may have been written. */
	let earlierFiles = new Set<string>();
	let cachedTurn: Extract<Turn, { type: "notes" }> | undefined;
	/** The user's edits since the cached notes, which take precedence over them. */
	let laterEdits: (() => void)[] = [];
	let todoItems: readonly TodoItem[] = [];
	const applyCachedNotes = (): void => {
		if (!cachedTurn) return;
		notes.applySections(createSectionReader(Object.entries(cachedTurn.sections)), { hop, at: cachedTurn.timestamp });
		for (const applyEdit of laterEdits) applyEdit();
		cachedTurn = undefined;
	};
	for (const [index, turn] of turns.entries()) {
		const record = getStoredRecord(turn);
		const stamp = { hop, at: turn.timestamp };
		if (record) {
			const incomingNotes = readRecordNotes(record, turns, index);
			// A session that takes a handoff keeps its own entries, except those that the handoff's writer has seen.
			const chainFiles = new Set(record.chain);
			const isSameChain = record.start.at === chainId && chainFiles.isSupersetOf(earlierFiles);
			earlierFiles = earlierFiles.union(chainFiles);
			for (const { id, text, omitted: _, ...noteStamp } of turn.type === "record" ? notes.entries : [])
				if (!isSameChain || noteStamp.byUser) incomingNotes.add(getNoteList(id), text, noteStamp);
			[notes, hop, chainId, cachedTurn] = [incomingNotes, record.chain.length + 1, record.start.at, undefined];
		} else if (turn.type === "notes") [cachedTurn, laterEdits] = [turn, []];
		else if (turn.type === "summary" && turn.kind === "compaction") applyCachedNotes();
		else if (turn.type === "noteEdit") {
			const { noteId, text } = turn;
			const applyEdit = (): void =>
				text === undefined ? notes.retire(noteId) : notes.set(noteId, text, { ...stamp, byUser: true });
			applyEdit();
			laterEdits.push(applyEdit);
		} else if (turn.type === "todos") {
			notes.applyTodos(todoItems, turn.items, stamp);
			todoItems = turn.items;
		} else if (turn.type === "notice" && turn.noteChanges) {
			for (const change of turn.noteChanges) notes.applyChange(change, stamp);
		} else {
			const document = findTakenDocument(turn);
			if (document) adoptEntries(notes, createDocumentReader(new ParsedDossier(document)), stamp);
		}
	}
	if (includeCached) applyCachedNotes();
	return { notes, hop };
}

/** Returns the redacted entries of `notes`. An entry of which only a marker remains is dropped. */
export function redactNumberedNotes(notes: NumberedNotes, redact: Redact): StoredNumberedNotes {
	const { entries, lastNumbers } = notes.toStored();
	const texts = redactEach(
		entries.map(({ text }) => text),
		redact,
	);
	const redactedEntries = entries.map(({ omitted: _, ...note }, index) => ({ ...note, text: texts[index] ?? "" }));
	return {
		entries: redactedEntries.filter(({ text }) => !(hasRemovalMarker(text) && /^\[[^\]]*\]\W*$/.test(text))),
		lastNumbers,
	};
}
